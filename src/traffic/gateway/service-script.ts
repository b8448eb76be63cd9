// What a Kubernetes Service needs and HAProxy's configuration cannot say. No other gateway has any Lua.
import { GAP_FILE, READINESS_PORT, TIER } from "./layout.ts";

/** It exists while a Service takes connections, so that a reload can tell. */
const OPEN_FILE = "/dev/shm/open";
const STARTED_FILE = "/dev/shm/started";

/**
 * A pod gets requests while its weight is 1. Its sandbox answers with the pod's name while that is not ready, so one
 * that is gone or silent takes no pod out of service. A pod that has just come, or come back from a restart, has a
 * weight of 0 until a `fresh` round, in which sandboxes probe at once, has found nothing against it.
 * A restart can be over between two rounds, so it is told from the server's count of falls.
 *
 * With no ready pod, a port is closed: a client that waits for the Service must not be let in.
 */
export const serviceScript = (network: string): string => String.raw`
local function address_if_up(server)
  local address, port = server:get_addr():match("^([%d.]+):(%d+)")
  local status = address and server:get_stats().status
  if status and not status:match("^MAINT") and not status:match("^DOWN") then return address, tonumber(port) end
end
local function pods(backend)
  local found = {}
  for name, server in pairs(backend.servers) do
    local address, port = address_if_up(server)
    if address and name ~= "wait" then found[#found + 1] = {server = server, address = address, port = port} end
  end
  return found
end
local function call(address, port, talk)
  local socket = core.tcp()
  socket:settimeout(3)
  local reply = socket:connect(address, port) and talk(socket)
  socket:close()
  return reply
end
local function look_up(name)
  local query = "\0\1\1\0\0\1\0\0\0\0\0\0" .. name:gsub("([^.]+)%.?", function(label) return ("s1"):pack(label) end) .. "\0\0\1\0\1"
  return call("127.0.0.11", 53, function(socket)
    socket:send((">s2"):pack(query))
    local size = socket:receive(2)
    local reply = size and socket:receive(((">I2"):unpack(size)))
    return reply and #reply > #query and table.concat({reply:byte(-4, -1)}, ".")
  end)
end

local function exists(path)
  local file = io.open(path)
  return file and file:close()
end

local function ask_sandboxes(question)
  local verdicts = {}
  for _, sandbox in ipairs(pods(core.backends.reporters)) do
    local reply = call(sandbox.address, ${READINESS_PORT}, function(socket) return socket:send(question .. "\n") and socket:receive("*l") end)
    local name, verdict = (reply or ""):match("^([%w_-]+) (%a+)$")
    verdicts[name and look_up(name .. ".${network}") or ""] = verdict
  end
  return verdicts
end
local slots, weighed = {}, false
local function watch()
  while core.get_info().Stopping == 0 do
    for _, slot in ipairs(slots) do
      local falls = slot.falls and slot.server:get_stats().chkdown
      if falls and slot.falls and falls > slot.falls then
        slot.server:set_weight("0")
        slot.waited, falls = 0, nil
      end
      slot.falls = falls
    end
    core.msleep(25)
  end
end
local function weigh()
  local verdicts, round = {}, 0
  for name, backend in pairs(core.backends) do
    for slot, server in pairs(name:match("_%d+$") and backend.servers or {}) do
      if slot:match("^${TIER.ready}") then slots[#slots + 1] = {server = server, waited = 0} end
    end
  end
  -- After a reload the pods are as they were.
  local fresh = not exists("${STARTED_FILE}")
  io.open("${STARTED_FILE}", "w"):close()
  core.msleep(30)
  while core.get_info().Stopping == 0 do
    if fresh or round % 2 == 0 then verdicts = ask_sandboxes(fresh and "fresh" or "last") end
    local waiting = false
    for _, slot in ipairs(slots) do
      local address, weight = address_if_up(slot.server), slot.server:get_weight()
      local out = not address or verdicts[address] == "unready"
      slot.waited = out and 0 or slot.waited + 1
      if out and weight > 0 then slot.server:set_weight("0") end
      if not out and weight == 0 then
        -- An exec probe needs a moment to run for the first time.
        local trusted = not verdicts[address] and (round == 0 or fresh and slot.waited > 2)
        if trusted then slot.server:set_weight("1") else waiting = true end
      end
      slot.falls = slot.server:get_weight() > 0 and (slot.falls or slot.server:get_stats().chkdown)
    end
    weighed, fresh, round = true, waiting, round + 1
    core.msleep(250)
  end
end

local function answers(backend)
  for _, pod in ipairs(pods(backend)) do
    if pod.server:get_weight() > 0 and call(pod.address, pod.port, function() return true end) then return true end
  end
end
local function guard(frontend, port)
  local backend, mark = core.backends["replicas_" .. port], "${OPEN_FILE}_" .. port
  local open, idle = true, exists(mark) and 0 or math.huge
  while core.get_info().Stopping == 0 do
    if not open then
      open, idle = answers(backend), 0
      if open then frontend:resume() io.open(mark, "w"):close() end
    elseif idle > 10 then
      open = false
      frontend:pause()
      os.remove(mark)
    else
      idle = (backend:get_stats().act > 0 or exists("${GAP_FILE}") or core.backends.reporters and not weighed) and 0 or idle + 1
    end
    core.msleep(100)
  end
end
core.register_init(function()
  if core.backends.reporters then core.register_task(weigh) core.register_task(watch) end
  for name, frontend in pairs(core.frontends) do
    local port = name:match("^port_(%d+)")
    if port then core.register_task(function() guard(frontend, port) end) end
  end
end)
`;
