-- Reads and writes a limit's rows, all of a batch at once: a call to Redis costs more than a decision.
--
-- The rows are in two hashes. Writes go to the young one, which replaces the old one when it is full or the old one has
-- expired. That bounds a table without an index by age.

-- Sets `limit.rows`: a string for each of `limit.fields`, which is empty if there is none.
local function loadRows(limit)
  local fields = limit.fields
  local rows, old = call("HMGET", limit.young, unpack(fields)), nil
  for row = 1, #fields do
    if not rows[row] then
      old = old or call("HMGET", limit.old, unpack(fields))
      rows[row] = old[row] or ""
    end
  end
  limit.rows = rows
  return rows
end

-- Stores `changed`, which maps rows to strings. An empty one deletes. Returns how many fields are new, and those deleted.
local function write(hash, fields, changed, lifeMs)
  local kept, count, emptied = {}, 0, nil
  for row, value in pairs(changed) do
    if value == "" then
      emptied = emptied or {}
      emptied[#emptied + 1] = fields[row]
    else
      kept[count + 1], kept[count + 2], count = fields[row], value, count + 2
    end
  end
  if emptied then call("HDEL", hash, unpack(emptied)) end
  if count == 0 then return 0, emptied end
  local added = call("HSET", hash, unpack(kept))
  -- Never shortened, since another process may have a longer window. The spare second saves most of these writes.
  if call("PTTL", hash) < lifeMs then call("PEXPIRE", hash, lifeMs + 1000) end
  return added, emptied
end

-- A row in the young hash hides its copy in the old one, so the copy is removed only when the row is deleted.
local function saveRows(limit)
  local added, emptied = write(limit.young, limit.fields, limit.changed, limit.lifeMs)
  if emptied then call("HDEL", limit.old, unpack(emptied)) end
  if added == 0 then return end
  local size = call("HLEN", limit.young)
  if size >= limit.maxKeys or (size > 1000 and call("EXISTS", limit.old) == 0) then
    call("UNLINK", limit.old)
    call("RENAME", limit.young, limit.old)
  end
end
