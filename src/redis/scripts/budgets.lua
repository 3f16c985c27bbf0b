-- Makes a batch of decisions on budgets, in one atomic step. It follows budget.ts, and one model tests both.
--
-- The steps are as in lockouts.lua. A row is a MessagePack list of its window's end and what is spent. Most operations
-- answer with the time until that end, and what had been spent before them.
local limits, steps = unpack(cjson.decode(ARGV[2]))
local CLAIM = 4
local answers, answered = { dataSet }, 1

local function answer(ends, spent)
  answers[answered + 1], answers[answered + 2], answered = ends - now, spent, answered + 2
end

local function set(limit, row, ends, spent)
  limit.changed[row] = cmsgpack.pack({ ends, spent })
end

local operations = {}

function operations.look(_, _, ends, spent)
  answer(ends, spent)
end

-- A refused request spends nothing, but it opens the window.
function operations.spend(limit, row, ends, spent, cost)
  answer(ends, spent)
  set(limit, row, ends, spent + cost > limit.maxRequests and spent or spent + cost)
end

function operations.clear(limit, row, ends, spent)
  answer(ends, spent)
  limit.changed[row] = ""
end

-- Takes over what one process has counted alone, if that is more.
function operations.restore(limit, row, _, spent, bucket)
  if bucket.used > spent then set(limit, row, now + bucket.waitMs, bucket.used) end
end

for number, limit in ipairs(limits) do
  limit.young, limit.old = KEYS[2 * number], KEYS[2 * number + 1]
  limit.changed = {}
  loadRows(limit)
end

local at = 1
while steps[at] do
  local operation, argument, after = operations[steps[at]], steps[at + 1], at + 3 + CLAIM * steps[at + 2]
  for i = at + 3, after - 1, CLAIM do
    local limit, row = limits[steps[i]], steps[i + 1]
    local packed = limit.changed[row] or limit.rows[row]
    local ends, spent = 0, 0
    if packed ~= "" then ends, spent = unpack(cmsgpack.unpack(packed)) end
    if ends <= now then ends, spent = now + limit.windowMs, 0 end
    operation(limit, row, ends, spent, argument)
  end
  at = after
end

for _, limit in ipairs(limits) do
  saveRows(limit)
end

return answers
