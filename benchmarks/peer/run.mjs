// The workload on @mcpjam/sdk: a fresh connection, four turns with one tool call each, and a verdict.
// The SDK has no simulated user or store, so plain fetch plays user and judge, and nothing is kept.
import { HostRunner, MCPClientManager } from "@mcpjam/sdk";

// Otherwise the fastest release prints a warning for each model call, which would count as its CPU time.
globalThis.AI_SDK_LOG_WARNINGS = false;

const [count, concurrency, modelUrl, serverUrl] = process.argv.slice(2);
const baseUrl = `${modelUrl}/v1`;
const customProviders = {
  bench: { name: "bench", protocol: "openai-compatible", baseUrl, modelIds: ["scripted"], useChatCompletions: true },
};

async function requestCompletion(messages) {
  const body = JSON.stringify({ model: "scripted", messages });
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${baseUrl}/chat/completions`, { method: "POST", headers, body });
  return (await reply.json()).choices[0].message.content;
}

async function runConversation() {
  const manager = new MCPClientManager();
  await manager.connectToServer("store", { url: serverUrl });
  const tools = await manager.getToolsForAiSdk(["store"]);
  const host = new HostRunner({ tools, model: "bench/scripted", apiKey: "unused", customProviders, maxSteps: 4 });
  const turns = [];
  const user = [{ role: "system", content: "You are a buyer whose order is late. Ask where it is." }];
  for (let turn = 0; turn < 4; turn++) {
    const userMessage = await requestCompletion(user);
    const answer = await host.run(userMessage, { context: [...turns] });
    if (answer.hasError()) throw new Error(answer.getError());
    turns.push(answer);
    user.push({ role: "assistant", content: userMessage }, { role: "user", content: answer.text });
  }
  await manager.disconnectServer("store");
  await requestCompletion([{ role: "user", content: JSON.stringify(turns.flatMap((turn) => turn.getMessages())) }]);
}

let startedCount = 0;
await Promise.all(Array.from({ length: Number(concurrency) }, async () => {
  while (startedCount++ < Number(count)) await runConversation();
}));
process.exit(0);
