// Replays a recorded app. Nothing reaches the server: each request gets its recorded response.
import { embedApp } from "./bridge.js";

const NOT_RECORDED_ERROR = {
  error: { code: -32000, message: "This is a replay, and the request is not in the recording" },
};

export function replayApp(element, { launch, exchanges }, onUnrecordedRequest) {
  const remaining = [...exchanges];
  function relay({ message, isRequest }) {
    if (!isRequest) return null;
    const isSameRequest = (exchange) => getRequestKey(exchange.request) === getRequestKey(message);
    const index = remaining.findIndex(isSameRequest);
    const exchange = index < 0 ? exchanges.findLast(isSameRequest) : remaining.splice(index, 1)[0];
    if (!exchange) onUnrecordedRequest(message);
    return exchange?.response ?? NOT_RECORDED_ERROR;
  }
  return embedApp(element, launch, { relay });
}

// _meta holds progress tokens, which differ each time.
const getRequestKey = ({ method, params }) => JSON.stringify([method, { ...params, _meta: null }]);
