-- The stream on which processes tell each other what has been cleared.
local stream = KEYS[2]
local operations = {}

function operations.send(message)
  call("XADD", stream, "MAXLEN", "~", 10000, "*", "m", message)
  return call("PEXPIRE", stream, 86400000)
end

-- The entries after an id. A process that has none yet gives its age, and gets those since it started.
function operations.poll(lastId, ageMs, count)
  if call("PTTL", KEYS[1]) < DATA_SET_MS / 2 then call("PEXPIRE", KEYS[1], DATA_SET_MS) end
  if lastId == "" then lastId = string.format("%d-0", time[1] * 1000 + math.floor(time[2] / 1000) - ageMs - 1) end
  return { lastId, call("XRANGE", stream, "(" .. lastId, "+", "COUNT", count) }
end

return { dataSet, operations[ARGV[2]](unpack(ARGV, 3)) }
