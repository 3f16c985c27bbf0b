-- Takes over what 0.2.0 stored under other names than ours. `mark` says that it has been done.
local mark = KEYS[2]
local DAY_MS = 86400000
local operations = {}

-- A warden without a name had the tables of an auth limiter without one. KEYS has each of them, and then its new name.
function operations.copyOnce()
  for i = 3, call("EXISTS", mark) == 0 and #KEYS or 0, 2 do
    call("COPY", KEYS[i], KEYS[i + 1])
  end
  return call("SET", mark, "", "PX", 366 * DAY_MS)
end

-- A gateway named its list of known addresses by a tag of the secret, which helps a reader of Redis to guess that. This
-- looks for every tag there can be, so that none is sent. It moves the addresses that were spared, and deletes the list.
function operations.moveTagged(firstTag, count)
  local spared = KEYS[3]
  local prefix = spared:sub(1, -#"spared" - 1)
  for tag = firstTag, firstTag + count - 1 do
    local list = string.format("%ssecret-%04x", prefix, tag)
    local found = call("ZRANGE", list, 0, -1, "WITHSCORES")
    for i = 1, #found, 2 do
      if found[i]:sub(1, 5) ~= "used " then call("ZADD", spared, "GT", found[i + 1], found[i]) end
    end
    if found[1] then call("UNLINK", list) end
  end
  return call("PEXPIRE", spared, 30 * DAY_MS)
end

function operations.isDone()
  return call("EXISTS", mark)
end

-- The mark soon ends, so what a gateway that had not been upgraded yet has stored since is moved at a later start.
function operations.finish()
  return call("SET", mark, "", "PX", 3600000)
end

return { dataSet, operations[ARGV[2]](unpack(ARGV, 3)) }
