import { LEASE_SECONDS, OWN_PORT } from "./layout.ts";

/**
 * The Lua that runs in the gateway. It ends the lease when we cannot, takes a whole set of pins in one step, and can
 * steer a worker that a reload has replaced, which refuses `set server`.
 */
export const PINNING_SCRIPT = String.raw`-- Lets docker orchestrate choose the replicas during a rollout. There is nothing to edit here.
local LEASE, LEASE_FILE = ${LEASE_SECONDS}, "/tmp/gateway-lease"
local pools, deadline, listed, arrived, retired = {}, nil, {}, {}, false

local function host(server) return server:get_addr():match("^([%d.]+):") end
local function look(server)
  local stats = server:get_stats()
  return stats.status:match("^MAINT") and "off" or stats.status:match("^DOWN") and "down" or "up", stats.scur
end
local function each(kind, visit)
  for _, pool in ipairs(pools) do
    for _, server in ipairs(pool[kind]) do
      local address = host(server)
      if address and address ~= "0.0.0.0" then visit(server, address, pool) end
    end
  end
end
local function weigh_dns(weight)
  for _, pool in ipairs(pools) do
    for _, server in ipairs(pool.dns) do server:set_weight(weight) end
  end
end

local function renew()
  if not deadline then weigh_dns("0") end
  deadline, arrived = core.now().sec + LEASE, {}
  local file = io.open(LEASE_FILE, "w")
  if file then file:close() end
end
local function release()
  weigh_dns("1")
  each("pin", function(server) server:set_maint() end)
  deadline = nil
  os.remove(LEASE_FILE)
end
local function retire()
  if retired then return end
  retired, deadline = true, nil
  for _, pool in ipairs(pools) do pool.successor:set_ready() end
  weigh_dns("0")
  each("pin", function(server) server:set_maint() end)
end
-- HAProxy 3 applies a new address a moment later, so placing one can take a second call.
local function place(pool, address, wanted)
  local free
  for _, server in ipairs(pool.pin) do
    if pool.given[server] == address then free = server break end
  end
  for _, server in ipairs(free and {} or pool.pin) do
    local state, busy = look(server)
    if state == "off" and busy == 0 and not wanted[pool.given[server]] then
      free, pool.given[server] = server, address
      server:set_addr(address, pool.port)
      break
    end
  end
  if not free or host(free) ~= address then return false end
  if look(free) == "off" then free:set_ready() free:check_force_up() end
  return true
end
local function pin(list)
  local wanted, placed = {}, true
  for address in list:gmatch("[%d.]+") do wanted[address] = true end
  for address in pairs(wanted) do
    for _, pool in ipairs(pools) do placed = place(pool, address, wanted) and placed end
  end
  if not placed then return false end
  each("pin", function(server, address) if not wanted[address] then server:set_maint() end end)
  renew()
  return true
end

-- This must never sleep or yield: HAProxy can crash when a command does.
core.register_cli({"gateway"}, "gateway status | pin ADDRESS,... | release | retire", function(cli, _, verb, list)
  if verb == "pin" and not pin(list or "") then return cli:send("unplaced\n") end
  if verb == "release" then release() elseif verb == "retire" then retire() end
  local lines = {not deadline and "lease none\n" or core.now().sec > deadline and "lease lapsed\n" or "lease held\n"}
  for _, pool in ipairs(pools) do lines[#lines + 1] = "port " .. pool.port .. "\n" end
  for _, kind in ipairs({"pin", "dns"}) do
    each(kind, function(server, address, pool)
      lines[#lines + 1] = ("%s %s %d %s %d\n"):format(kind, address, pool.port, look(server))
    end)
  end
  cli:send(table.concat(lines) .. "ok\n")
end)

-- A lease runs out when a rollout was killed, and DNS may then list containers that never became ready.
-- So its pins stay until none of them answers, or until a replica that was started later does.
local function watch_lease()
  local lapsed, now, answers, changed = core.now().sec > deadline, {}, false, false
  each("dns", function(server, address)
    local state = look(server)
    if state ~= "off" then now[address] = true end
    if lapsed and state ~= "off" and not listed[address] then arrived[address] = true end
    changed = changed or (state == "up" and arrived[address] and listed[address])
  end)
  listed = now
  each("pin", function(server) answers = answers or look(server) == "up" end)
  if lapsed and (changed or not answers) then release() end
end

-- Idle connections outlive a reload, but must not hold up a stop. Only after a stop does nothing listen.
local function stopped_and_idle()
  if core.get_info().Stopping == 0 then return false end
  for _, pool in ipairs(pools) do
    if pool.backend:get_stats().scur > 0 then return false end
  end
  local file = io.open("/proc/net/tcp")
  local sockets = file:read("a")
  file:close()
  return not sockets:find(":${OWN_PORT.health.toString(16).toUpperCase()} 00000000:0000 0A", 1, true)
end

core.register_task(function()
  for _, backend in pairs(core.backends) do
    local pool = {pin = {}, dns = {}, given = {}, backend = backend, successor = backend.servers.successor}
    for name, server in pairs(backend.servers) do
      local kind, number = name:match("^(%a+)(%d+)")
      if kind == "pin" or kind == "dns" then pool[kind][tonumber(number)] = server end
    end
    if pool.pin[1] then
      pool.port = tonumber(pool.pin[1]:get_addr():match(":(%d+)"))
      pools[#pools + 1] = pool
    end
  end
  -- After a restart in the middle of a rollout, requests wait for its pins to come back.
  local file = io.open(LEASE_FILE)
  if file then file:close() renew() end
  local quiet = 0
  while true do
    core.msleep(250)
    quiet = stopped_and_idle() and quiet + 1 or 0
    if quiet == 2 then os.exit(0) end
    if deadline then watch_lease() end
  end
end)

-- A neighbour is a container on one of our networks. What comes through a published port has an address from
-- elsewhere, or that of the network's router.
local subnets, routers = {}, {}
for line in io.lines("/proc/net/route") do
  local network, router, mask = line:match("^%S+%s+(%x+)%s+(%x+)%s+%x+%s+%d+%s+%d+%s+%d+%s+(%x+)")
  if router == "00000000" and mask ~= router then subnets[tonumber(network, 16)] = tonumber(mask, 16)
  elseif router then routers[tonumber(router, 16)] = true end
end
core.register_fetches("neighbour", function(txn)
  local a, b, c, d = tostring(txn.f:src()):match("^(%d+)%.(%d+)%.(%d+)%.(%d+)")
  local address = a and string.unpack("=I4", string.char(a, b, c, d))
  for network, mask in pairs(subnets) do
    if address and not routers[address] and address & mask == network then return 1 end
  end
  return 0
end)
`;
