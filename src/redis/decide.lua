-- Makes a batch of decisions in one atomic step, by the server's clock. It repeats the logic of lockout.ts and
-- budget.ts, and the same model tests run against both.
--
-- Each table has three keys: a young hash, an old hash and a sorted set of locks. Writes go to the young hash, which
-- replaces the old one when it is full or the old one has expired. That bounds a table without an index by age.
local call, pack, unpackRow = redis.call, cmsgpack.pack, cmsgpack.unpack
local now, leaseMs, rules, ops = unpack(cjson.decode(ARGV[1]))
if not now then
  local time = call("TIME")
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A budget's row is (its window's end, what is spent). A lockout's is a flat list of marks: (kind, time, tag).
local FAILURE, LEASE = 0, 1
local evicted = {}

-- The marks that still count, less those of one kind (and tag), and how many failures and leases that leaves.
local function sift(marks, rule, kind, tag)
  local kept, n, leases = marks[1] and {} or marks, 0, 0
  for i = 1, #marks, 3 do
    local life = marks[i] == LEASE and leaseMs or rule.windowMs
    if marks[i + 1] > now - life and not (marks[i] == kind and (not tag or marks[i + 2] == tag)) then
      kept[n + 1], kept[n + 2], kept[n + 3] = marks[i], marks[i + 1], marks[i + 2]
      n, leases = n + 3, leases + marks[i]
    end
  end
  return kept, n / 3 - leases, leases
end

local function add(marks, kind, tag)
  local n = #marks
  if n == 0 then return { kind, now, tag } end
  marks[n + 1], marks[n + 2], marks[n + 3] = kind, now, tag
  return marks
end

local function lock(rule, row)
  call("ZREMRANGEBYSCORE", rule.locks, "-inf", now)
  if call("ZCARD", rule.locks) >= rule.maxKeys then
    local oldest = call("ZPOPMIN", rule.locks)[1]
    evicted[#evicted + 1], evicted[#evicted + 2] = rule.locks, oldest
    for other, field in ipairs(rule.fields) do
      if field == oldest then rule.ends[other] = false end
    end
  end
  rule.ends[row] = now + rule.lockoutMs
  call("ZADD", rule.locks, rule.ends[row], rule.fields[row])
  if call("PTTL", rule.locks) < rule.lockoutMs then call("PEXPIRE", rule.locks, rule.lockoutMs) end
end

local function waitOf(rule, row)
  local wait = (rule.ends[row] or 0) - now
  return wait > 0 and wait or 0
end

-- Each of the next two answers for one claim: the wait, the count, and whether it hit its limit.
local function budget(op, rule, row, cost)
  local bucket = rule.rows[row]
  if (bucket[1] or 0) <= now then bucket = { now + rule.windowMs, 0 } end
  local hitLimit = bucket[2] + (tonumber(cost) or 1) > rule.max
  if op == "spend" then
    bucket[2], rule.rows[row], rule.changed[row] = bucket[2] + (hitLimit and 0 or cost), bucket, true
  elseif op == "clear" then
    rule.rows[row], rule.changed[row] = {}, true
  end
  return bucket[1] - now, bucket[2], hitLimit
end

local function lockout(op, rule, row, tag, lease, locked, full)
  local wait, hitLimit = waitOf(rule, row), full
  local marks, failures = sift(rule.rows[row], rule, lease and LEASE, lease)
  if op == "wrong" and not locked and wait == 0 then
    if rule.countsSubjectOnce and tag ~= "" then marks, failures = sift(marks, rule, FAILURE, tag) end
    marks, failures = add(marks, FAILURE, tag), failures + 1
    hitLimit = failures >= rule.max
    if hitLimit then
      lock(rule, row)
      wait, marks, failures = rule.lockoutMs, sift(marks, rule, FAILURE)
    end
  elseif op == "right" and rule.clearsOnSuccess then
    marks, failures = sift(marks, rule, FAILURE, not rule.countsSubjectOnce and tag)
  elseif op == "clear" then
    if rule.ends[row] then call("ZREM", rule.locks, rule.fields[row]) end
    marks, rule.ends[row] = sift(marks, rule, FAILURE), false
  elseif lease and (op == "renew" or (op == "takeSlot" and not locked and not full)) then
    marks = add(marks, LEASE, lease)
  elseif op ~= "wrong" and op ~= "free" and op ~= "right" then
    return wait, failures, hitLimit
  end
  rule.rows[row], rule.changed[row] = marks, true
  return wait, failures, hitLimit
end

for index, given in ipairs(rules) do
  local fields, max, windowMs, maxKeys, lifeMs, lockoutMs, countsSubjectOnce, clearsOnSuccess = unpack(given)
  local young, old, locks = unpack(KEYS, 3 * index - 2, 3 * index)
  local rows, inOld = call("HMGET", young, unpack(fields)), nil
  for row = 1, #fields do
    if not rows[row] then inOld = inOld or call("HMGET", old, unpack(fields)) end
    local packed = rows[row] or inOld[row]
    rows[row] = packed and unpackRow(packed) or {}
  end
  rules[index] = {
    fields = fields, rows = rows, changed = {}, inOld = inOld or {}, young = young, old = old, locks = locks,
    ends = lockoutMs and call("ZMSCORE", locks, unpack(fields)), max = max, windowMs = windowMs, maxKeys = maxKeys,
    lifeMs = lifeMs, lockoutMs = lockoutMs,
    countsSubjectOnce = countsSubjectOnce, clearsOnSuccess = clearsOnSuccess,
  }
end

-- An operation is its name, its lease and the number of its claims, then (table, row, tag, enforced) for each claim.
local answers, n, at = {}, 0, 1
while ops[at] do
  local op, lease, first, last = ops[at], ops[at + 1], at + 3, at + 4 * ops[at + 2] - 1
  local locked, full = false, false
  for i = first, last, 4 do
    if ops[i + 3] then
      local rule, row = rules[ops[i]], ops[i + 1]
      locked = locked or waitOf(rule, row) > 0
      if op == "takeSlot" then
        local _, failures, leases = sift(rule.rows[row], rule)
        full = full or (leases > 0 and leases + failures >= rule.max)
      end
    end
  end
  for i = first, last, 4 do
    local rule, hitLimit = rules[ops[i]], nil
    local decide = rule.ends and lockout or budget
    answers[n + 1], answers[n + 2], hitLimit = decide(op, rule, ops[i + 1], ops[i + 2], ops[i + 3] and lease, locked, full)
    answers[n + 3], n = hitLimit and 1 or 0, n + 3
  end
  at = last + 4
end

for _, rule in ipairs(rules) do
  local kept, k, emptied, moved = {}, 0, {}, {}
  for row in pairs(rule.changed) do
    local field, marks = rule.fields[row], rule.rows[row]
    if rule.inOld[row] then moved[#moved + 1] = field end
    if marks[1] then kept[k + 1], kept[k + 2], k = field, pack(marks), k + 2 else emptied[#emptied + 1] = field end
  end
  if moved[1] then call("HDEL", rule.old, unpack(moved)) end
  if emptied[1] then call("HDEL", rule.young, unpack(emptied)) end
  if kept[1] then
    local size = call("HSET", rule.young, unpack(kept)) > 0 and call("HLEN", rule.young) or 0
    call("PEXPIRE", rule.young, rule.lifeMs)
    if size >= rule.maxKeys or (size > 1000 and call("EXISTS", rule.old) == 0) then
      call("UNLINK", rule.old)
      call("RENAME", rule.young, rule.old)
    end
  end
end

return { answers, evicted }
