-- Lists a limit's keys, a step at a time, so that a full table does not hold Redis up.
local young, old, locks = KEYS[2], KEYS[3], KEYS[4]
local operations = {}

function operations.size()
  return call("HLEN", young) + call("HLEN", old)
end

-- One page of the standing locks, latest first, after their total.
function operations.locks(offset, count)
  local after = string.format("(%d", now)
  return { call("ZCOUNT", locks, after, "+inf"), call("ZREVRANGEBYSCORE", locks, "+inf", after, "LIMIT", offset, count) }
end

-- The next cursor, and some fields of the young hash, the old one or the locks.
function operations.scan(part, cursor, count)
  local found = call(part == "locks" and "ZSCAN" or "HSCAN", ({ young = young, old = old, locks = locks })[part], cursor, "COUNT", count)
  local fields = {}
  for i = 1, #found[2], 2 do
    fields[#fields + 1] = found[2][i]
  end
  return { found[1], fields }
end

return { dataSet, operations[ARGV[2]](unpack(ARGV, 3)) }
