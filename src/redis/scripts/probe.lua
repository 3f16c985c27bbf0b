-- Tries each command that the other scripts use, on keys of its own, and returns the names of those that this user may not
-- run. Any other error is passed on: a replica or a full server is an outage. It needs no prelude.
local text, hash, set, stream, former = unpack(KEYS)
local COMMANDS = {
  { "TIME" }, { "SET", text, "" }, { "GET", text }, { "PEXPIRE", text, 1000 }, { "PTTL", text }, { "EXISTS", former },
  { "RENAME", text, text }, { "COPY", former, text },
  { "HSET", hash, "a", "" }, { "HMGET", hash, "a" }, { "HLEN", hash }, { "HSCAN", hash, 0 }, { "HDEL", hash, "a" },
  { "ZADD", set, 0, "a" }, { "ZMSCORE", set, "a" }, { "ZCARD", set }, { "ZCOUNT", set, 0, 0 }, { "ZSCAN", set, 0 },
  { "ZREVRANGEBYSCORE", set, 0, 0 }, { "ZPOPMIN", set }, { "ZREM", set, "a" },
  { "ZRANGE", set, 0, 0 }, { "ZREMRANGEBYSCORE", set, 0, 0 },
  { "XADD", stream, "MAXLEN", 0, "*", "a", "" }, { "XRANGE", stream, "-", "+" },
  { "UNLINK", text, hash, set, stream },
}

local missing = {}
for _, command in ipairs(COMMANDS) do
  local reply = redis.pcall(unpack(command))
  local problem = type(reply) == "table" and reply.err
  if problem and (problem:find("can't run") or problem:find("permission") or problem:find("[Uu]nknown")) then
    missing[#missing + 1] = command[1]
  elseif problem and #missing == 0 then
    return reply
  end
end
return missing
