-- A key's failures, and apart from them its slots, are each one string of records, oldest first. A record is a time and a
-- tag: what the failure was about, or the slot's lease. All have one size, so they are counted without being read.
local TIME, TIME_SIZE, TAG_SIZE, SIZE = ">I6", 6, 10, 16
local NO_TAG = "          "
local stamp = struct.pack(TIME, now)

local function countAfter(records, since)
  local all = #records / SIZE
  if all == 0 or struct.unpack(TIME, records) > since then return all end
  local dead, live = 1, all + 1
  while live - dead > 1 do
    local middle = math.floor((dead + live) / 2)
    if struct.unpack(TIME, records, (middle - 1) * SIZE + 1) > since then live = middle else dead = middle end
  end
  return all - dead
end

local function onlyAfter(records, since)
  if records == "" then return records end
  local deadBytes = #records - SIZE * countAfter(records, since)
  return deadBytes == 0 and records or records:sub(deadBytes + 1)
end

local function without(records, tag)
  local kept, from = nil, 1
  local at = records:find(tag, 1, true)
  while at do
    if at % SIZE == TIME_SIZE + 1 then
      kept = kept or {}
      kept[#kept + 1], from = records:sub(from, at - TIME_SIZE - 1), at + TAG_SIZE
    end
    at = records:find(tag, at + 1, true)
  end
  return kept and table.concat(kept) .. records:sub(from) or records
end

-- Version 1 kept a MessagePack list of (kind, time, tag), where kind 0 is a failure. No time starts with such a byte.
local function upgraded(row)
  if row:byte() < 0x90 then return row end
  local marks, records = cmsgpack.unpack(row), {}
  for i = 1, #marks, 3 do
    if marks[i] == 0 then
      records[#records + 1] = struct.pack(TIME, marks[i + 1]) .. (marks[i + 2] .. NO_TAG):sub(1, TAG_SIZE)
    end
  end
  return table.concat(records)
end
