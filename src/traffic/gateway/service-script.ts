// What a Kubernetes Service needs and HAProxy's configuration cannot say. No other gateway has any Lua.
import { GAP_FILE, READINESS_PORT } from "./layout.ts";

/** It exists while a Service takes connections, so that a reload can tell. */
const OPEN_FILE = "/dev/shm/open";

/**
 * A pod's sandbox answers with the pod's name while that is not
 * ready, so one that is gone or silent takes no pod out of service. With no ready pod, a port is closed: a client that
 * waits for the Service must not be let in.
 */
export const serviceScript = (network: string): string => String.raw`
local function pods(backend)
  local found = {}
  for name, server in pairs(backend and backend.servers or {}) do
    local address, port = server:get_addr():match("^([%d.]+):(%d+)")
    if address and not name:match("^wait") and not server:get_stats().status:match("^MAINT") then
      found[#found + 1] = {server = server, address = address, port = tonumber(port)}
    end
  end
  return found
end
local function call(address, port, talk)
  local socket = core.tcp()
  socket:settimeout(1)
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

core.register_task(function()
  while core.backends.reporters and core.get_info().Stopping == 0 do
    local unready = {}
    for _, sandbox in ipairs(pods(core.backends.reporters)) do
      local name = call(sandbox.address, ${READINESS_PORT}, function(socket) return socket:receive("*l") end)
      unready[name and name:match("^[%w_-]+$") and look_up(name .. ".${network}") or ""] = true
    end
    for _, backend in pairs(core.backends) do
      for _, pod in ipairs(pods(backend)) do
        local weight = unready[pod.address] and 0 or 1
        if pod.server:get_weight() ~= weight then pod.server:set_weight(tostring(weight)) end
      end
    end
    core.msleep(500)
  end
end)

local function exists(path)
  local file = io.open(path)
  return file and file:close()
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
      idle = (backend:get_stats().act > 0 or exists("${GAP_FILE}")) and 0 or idle + 1
    end
    core.msleep(100)
  end
end
core.register_init(function()
  for name, frontend in pairs(core.frontends) do
    local port = name:match("^port_(%d+)")
    if port then core.register_task(function() guard(frontend, port) end) end
  end
end)
`;
