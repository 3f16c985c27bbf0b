-- Starts every script. KEYS[1] names the data set, and ARGV[1] is a test's clock, or empty.
local call = redis.call
local time = call("TIME")
local now = tonumber(ARGV[1]) or time[1] * 1000 + math.floor(time[2] / 1000)

-- Each script answers with a list that starts with this id. A new one tells the caller that Redis has lost its data.
local DATA_SET_MS = 2592000000
local dataSet = call("GET", KEYS[1])
if not dataSet then
  dataSet = time[1] .. "." .. time[2]
  call("SET", KEYS[1], dataSet, "PX", DATA_SET_MS)
end
