import { chatPanel } from "./chat.js";

// A worker warms up the model while the guest reads. A failure only delays the first reply.
if (!chatPanel.dataset.url) fetch(document.querySelector("main").dataset.warm, { method: "POST" }).catch(() => {});
