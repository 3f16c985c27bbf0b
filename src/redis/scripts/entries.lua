-- The bans and allowances of a fleet: a hash of JSON entries, of which the later one for an id wins.
local hash = KEYS[2]
local LIFE_MS = 2592000000
local operations = {}

function operations.put(...)
  for _, text in ipairs({ ... }) do
    local entry = cjson.decode(text)
    local stored = call("HMGET", hash, entry.id)[1]
    if not stored or cjson.decode(stored).at < entry.at then call("HSET", hash, entry.id, text) end
  end
  return call("PEXPIRE", hash, LIFE_MS)
end

-- The next cursor and some entries. Those that have run out are deleted on the way.
function operations.scan(cursor, count)
  local found, texts = call("HSCAN", hash, cursor, "COUNT", count), {}
  for i = 1, #found[2], 2 do
    local id, text = found[2][i], found[2][i + 1]
    if cjson.decode(text).keepUntil > now then texts[#texts + 1] = text else call("HDEL", hash, id) end
  end
  call("PEXPIRE", hash, LIFE_MS)
  return { found[1], texts }
end

return { dataSet, operations[ARGV[2]](unpack(ARGV, 3)) }
