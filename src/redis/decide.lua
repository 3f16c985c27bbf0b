-- Makes a batch of decisions in one atomic step, by the server's clock. This is the only second statement of the
-- lockout and the budget; the same model tests hold it and the in-memory store to one behaviour.
--
-- Each table has three keys: a young hash, an old hash and a sorted set of locks. Writes go to the young hash, which
-- replaces the old one when it is full or the old one has expired. That bounds a table without an index by age.
local batch = cjson.decode(ARGV[1])
local now = batch.now
if not now then
  local time = redis.call("TIME")
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A lockout's row is a flat list of (kind, time, tag); a budget's is (window's end, spent).
local FAILURE, LEASE = 0, 1

local function drop(row, kind, tag)
  local kept, marks = {}, row.marks
  for i = 1, #marks, 3 do
    if marks[i] ~= kind or (tag and marks[i + 2] ~= tag) then
      kept[#kept + 1], kept[#kept + 2], kept[#kept + 3] = marks[i], marks[i + 1], marks[i + 2]
    end
  end
  if #kept < #marks then row.marks, row.changed = kept, true end
end

local function add(row, kind, tag)
  local marks, n = row.marks, #row.marks
  marks[n + 1], marks[n + 2], marks[n + 3] = kind, now, tag
  row.changed = true
end

local function count(row, kind)
  local n, marks = 0, row.marks
  for i = 1, #marks, 3 do
    if marks[i] == kind then n = n + 1 end
  end
  return n
end

local function live(marks, rule)
  local kept = {}
  for i = 1, #marks, 3 do
    if marks[i + 1] > now - (marks[i] == LEASE and batch.leaseMs or rule.windowMs) then
      kept[#kept + 1], kept[#kept + 2], kept[#kept + 3] = marks[i], marks[i + 1], marks[i + 2]
    end
  end
  return kept
end

for index, rule in ipairs(batch.tables) do
  rule.young, rule.old, rule.locks = KEYS[3 * index - 2], KEYS[3 * index - 1], KEYS[3 * index]
  local young = redis.call("HMGET", rule.young, unpack(rule.fields))
  local ends = rule.lockoutMs and redis.call("ZMSCORE", rule.locks, unpack(rule.fields))
  local old
  for i, field in ipairs(rule.fields) do
    if not young[i] and not old then old = redis.call("HMGET", rule.old, unpack(rule.fields)) end
    local packed = young[i] or old[i]
    local marks = packed and cmsgpack.unpack(packed) or {}
    if ends and packed then marks = live(marks, rule) end
    rule[i] = { field = field, rule = rule, marks = marks, lockEnd = ends and tonumber(ends[i]) or 0, isOld = packed and not young[i], changed = false }
  end
end

local evicted = {}

local function lock(row)
  local rule = row.rule
  row.lockEnd = now + rule.lockoutMs
  drop(row, FAILURE)
  redis.call("ZREMRANGEBYSCORE", rule.locks, "-inf", now)
  if redis.call("ZCARD", rule.locks) >= rule.maxKeys then
    local field = redis.call("ZPOPMIN", rule.locks)[1]
    evicted[#evicted + 1], evicted[#evicted + 2] = rule.locks, field
    for _, other in ipairs(rule) do
      if other.field == field then other.lockEnd = 0 end
    end
  end
  redis.call("ZADD", rule.locks, row.lockEnd, row.field)
  if redis.call("PTTL", rule.locks) < rule.lockoutMs then redis.call("PEXPIRE", rule.locks, rule.lockoutMs) end
end

-- An operation is: its name, a lease, the number of its claims, then (table, row, tag, binding) for each claim.
-- Its answer is three numbers for each claim: the wait, the count, and whether this very claim ran out.
local ops, at, answers, n = batch.ops, 1, {}, 0
while at <= #ops do
  local op, lease, first, last = ops[at], ops[at + 1], at + 3, at + 3 + 4 * (ops[at + 2] - 1)
  at = last + 4

  local locked, full = false, false
  for i = first, last, 4 do
    local row = batch.tables[ops[i]][ops[i + 1]]
    if lease ~= 0 then drop(row, LEASE, lease) end
    if ops[i + 3] then
      locked = locked or row.lockEnd > now
      if op == "enter" then
        local leases = count(row, LEASE)
        full = full or (leases > 0 and leases + count(row, FAILURE) >= row.rule.max)
      end
    end
  end

  for i = first, last, 4 do
    local row, tag, binding = batch.tables[ops[i]][ops[i + 1]], ops[i + 2], ops[i + 3]
    local rule, ranOut = row.rule, full
    if not rule.lockoutMs then
      local bucket = (row.marks[1] or 0) > now and row.marks or { now + rule.windowMs, 0 }
      ranOut = bucket[2] >= rule.max
      if op == "spend" and not ranOut then row.marks, row.changed, bucket[2] = bucket, true, bucket[2] + 1 end
      answers[n + 1], answers[n + 2] = bucket[1] - now, bucket[2]
      if op == "clear" then row.marks, row.changed = {}, true end
    else
      if op == "wrong" and not locked and row.lockEnd <= now then
        if rule.distinct and tag ~= "" then drop(row, FAILURE, tag) end
        add(row, FAILURE, tag)
        ranOut = count(row, FAILURE) >= rule.max
        if ranOut then lock(row) end
      elseif op == "right" and rule.forgiving then
        drop(row, FAILURE, not rule.distinct and tag)
      elseif binding and (op == "renew" or (op == "enter" and not locked and not full)) then
        add(row, LEASE, lease)
      end
      answers[n + 1], answers[n + 2] = row.lockEnd > now and row.lockEnd - now or 0, count(row, FAILURE)
      if op == "clear" then
        drop(row, FAILURE)
        if row.lockEnd > 0 then redis.call("ZREM", rule.locks, row.field) end
        row.lockEnd = 0
      end
    end
    answers[n + 3], n = ranOut and 1 or 0, n + 3
  end
end

for _, rule in ipairs(batch.tables) do
  local kept, emptied, moved = {}, {}, {}
  for _, row in ipairs(rule) do
    if row.changed then
      if row.isOld then moved[#moved + 1] = row.field end
      if #row.marks == 0 then emptied[#emptied + 1] = row.field
      else kept[#kept + 1], kept[#kept + 2] = row.field, cmsgpack.pack(row.marks) end
    end
  end
  if #moved > 0 then redis.call("HDEL", rule.old, unpack(moved)) end
  if #emptied > 0 then redis.call("HDEL", rule.young, unpack(emptied)) end
  if #kept > 0 then
    local grew = redis.call("HSET", rule.young, unpack(kept)) > 0
    redis.call("PEXPIRE", rule.young, rule.lifeMs)
    local size = grew and redis.call("HLEN", rule.young) or 0
    if size >= rule.maxKeys or (size > 128 and redis.call("EXISTS", rule.old) == 0) then
      redis.call("UNLINK", rule.old)
      redis.call("RENAME", rule.young, rule.old)
    end
  end
end

return { answers, evicted }
