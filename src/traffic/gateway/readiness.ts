import { READINESS_PORT } from "./layout.ts";

/** The name under which Docker's DNS lists the probers of the pods that it lists as `dnsName`. */
export const reportersName = (dnsName: string): string => dnsName.replace(/_pods$/, "_says");

/**
 * Follows PINNING_SCRIPT in a Service's gateway. A prober answers with its pod's address while that is not ready, so
 * one that is gone or silent takes no pod out of service.
 */
export const READINESS_SCRIPT = `
local function unready_pods()
  local unready = {}
  for _, server in pairs(core.backends.reporters.servers) do
    local address = host(server)
    if address and address ~= "0.0.0.0" and look(server) ~= "off" then
      local socket = core.tcp()
      socket:settimeout(1)
      if socket:connect(address, ${READINESS_PORT}) then unready[socket:receive("*l") or ""] = true end
      socket:close()
    end
  end
  return unready
end

core.register_task(function()
  local drained = {}
  while core.get_info().Stopping == 0 do
    local unready = unready_pods()
    each("dns", function(server, address)
      if unready[address] == drained[server] then return end
      drained[server] = unready[address]
      if drained[server] then server:set_drain() else server:set_ready() end
    end)
    core.msleep(500)
  end
end)
`;
