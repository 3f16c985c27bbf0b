-- Moves one limit from version 1 of the layout to this one. The keys are its young hash, its old hash and its locks, first
-- in version 1 and then in this. Rows are converted as they are read, so this takes no time however many there are.
for i = 2, 4 do
  local former, current = KEYS[i], KEYS[i + 3]
  if call("EXISTS", former) == 1 and call("EXISTS", current) == 0 then call("RENAME", former, current) end
end

-- In a rolling upgrade, the processes that are still old go on locking in their own keys.
local former, current = KEYS[4], KEYS[7]
if call("EXISTS", former) == 1 then
  local lifeMs = math.max(call("PTTL", former), call("PTTL", current), 1)
  call("ZUNIONSTORE", current, 2, current, former, "AGGREGATE", "MAX")
  call("PEXPIRE", current, lifeMs)
  call("UNLINK", former)
end

return { dataSet, 0 }
