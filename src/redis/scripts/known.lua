-- One list of known clients: a sorted set, by the time at which each is forgotten. It follows known-set.ts.
local list, operation, group = KEYS[2], ARGV[2], ARGV[3]
local client = group .. ARGV[4]
local SEARCHED = 256
local operations = {}

-- 0.2.0 had this list under another name. COPY does nothing once ours exists.
local formerList = KEYS[3]
local hasFormer = formerList and call("EXISTS", formerList) == 1
if hasFormer then call("COPY", formerList, list) end

-- How much longer the client is known, or 0.
function operations.recall()
  return math.max(0, (call("ZMSCORE", list, client)[1] or 0) - now)
end

local function makeRoom(maxPerGroup, maxPerList)
  call("ZREMRANGEBYSCORE", list, "-inf", now)
  local size = call("ZCARD", list)
  if size <= maxPerGroup then return end
  local ours = {}
  for _, other in ipairs(call("ZRANGE", list, 0, SEARCHED)) do
    if other:sub(1, #group) == group then ours[#ours + 1] = other end
  end
  if #ours > maxPerGroup or size > maxPerList then call("ZREM", list, ours[1] or client) end
end

-- Returns how much longer the client was known before this call.
function operations.remember(lifeMs, maxPerGroup, maxPerList)
  local before = operations.recall()
  if call("ZADD", list, now + lifeMs, client) > 0 then makeRoom(tonumber(maxPerGroup), tonumber(maxPerList)) end
  call("PEXPIRE", list, lifeMs)
  return before
end

function operations.forget()
  call("UNLINK", list)
  if not hasFormer then return 0 end
  -- A member that is nobody keeps the list in being, so that it is not copied again.
  call("ZADD", list, "+inf", "")
  return call("PEXPIRE", list, math.max(call("PTTL", formerList), 1))
end

return { dataSet, operations[operation](unpack(ARGV, 5)) }
