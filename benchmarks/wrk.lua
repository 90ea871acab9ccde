-- Arguments: a file of URLs, the kind of request, and how many lines to skip.
local requests, at = {}, 0
local CLIENT = "192.0.2.1"

local function item(url)
  return '{"url":"' .. url:gsub('[\\"]', '\\%0') .. '"}'
end

function init(args)
  local kind, skip, batch, number = args[2], tonumber(args[3]), {}, 0
  local json = {["Content-Type"] = "application/json"}
  for url in io.lines(args[1]) do
    number = number + 1
    if number > skip + 500000 then break end
    if number > skip then
      local host, path = url:gsub("^%a+://", ""):match("([^/]*)/?(.*)")
      path = "/" .. path
      if kind == "one" then
        requests[#requests + 1] = wrk.format("POST", nil, json, item(url))
      elseif kind == "get" then
        local query = url:gsub("[^%w]", function(byte) return ("%%%02X"):format(byte:byte()) end)
        requests[#requests + 1] = wrk.format("GET", wrk.path .. "?url=" .. query)
      elseif kind == "nginx" then
        requests[#requests + 1] = wrk.format("GET", nil, {["X-Original-URL"] = url, ["X-Real-IP"] = CLIENT})
      elseif kind == "forwarded" then
        local headers = {["X-Forwarded-Host"] = host, ["X-Forwarded-Uri"] = path, ["X-Forwarded-For"] = CLIENT}
        requests[#requests + 1] = wrk.format("GET", nil, headers)
      elseif kind == "squid" then
        requests[#requests + 1] = wrk.format("POST", nil, nil, "1 " .. url .. " " .. CLIENT .. " -\n")
      elseif kind == "proxied" then
        requests[#requests + 1] = wrk.format("GET", url, {Host = host})
      else
        batch[#batch + 1] = item(url)
        if #batch == 250 then
          requests[#requests + 1] = wrk.format("POST", nil, json, '{"requests":[' .. table.concat(batch, ",") .. "]}")
          batch = {}
        end
      end
    end
  end
  collectgarbage()
  collectgarbage("stop")
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local failed = summary.errors
  print(string.format(
    '{"requests": %d, "rate": %f, "p50": %d, "p99": %d, "longest": %d, "refused": %d, "cut": %d, "errors": %d}',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99),
    latency.max, failed.status, failed.read, failed.connect + failed.write + failed.timeout))
end
