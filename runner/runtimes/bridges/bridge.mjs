// The agent's side of ACP version 1, for bridges that run on Node.

import { Console } from "node:console";
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync } from "node:fs";
import { basename, join } from "node:path";

/**
 * @typedef {object} LentTool A tool that the framework offers and the runner executes.
 * @property {string} name
 * @property {string} description
 * @property {Record<string, any>} parameters
 * @property {boolean} ask
 *
 * @typedef {object} Setup
 * @property {string} wire
 * @property {string} baseUrl
 * @property {string} apiKey
 * @property {string} model
 * @property {string | null} systemPrompt
 * @property {number | null} temperature
 * @property {string | null} reasoning
 * @property {string} stateDir
 * @property {LentTool[]} tools
 * @property {string | null} manifest
 * @property {Record<string, any>} vars
 *
 * @typedef {{type: "text", text: string} | {type: "image", mimeType: string, data: string}} Block
 * @typedef {"end_turn" | "cancelled" | "max_tokens" | "refusal"} StopReason
 * @typedef {{role: "user" | "assistant", text: string}} Message
 * @typedef {{id: string, name: string, input: unknown}} Call
 * @typedef {{output: string, isError: boolean}} ToolResult
 * @typedef {{sessionId: string, _meta: {proofmark: Setup}}} OpenParams
 *
 * @typedef {object} Conversation A session. All its state lives in one folder, so a copy is a fork.
 * @property {Setup} setup
 * @property {(prompt: Block[], turn: Turn) => Promise<StopReason>} run
 * @property {() => Promise<Message[]>} history
 *
 * @typedef {object} Framework
 * @property {{name: string, version: string}} info
 * @property {string[]} wires
 * @property {(setup: Setup, folder: string) => Promise<Conversation>} open
 */

export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
const INTERNAL_ERROR = -32603;

const PERMISSION_OPTIONS = [
  { optionId: "allow", name: "Allow", kind: "allow_once" },
  { optionId: "deny", name: "Deny", kind: "reject_once" },
];

export class RpcError extends Error {
  /**
   * @param {number} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Writes JSON-RPC frames, and pairs the runner's responses with their requests. */
class Connection {
  #lastId = 0;
  /** @type {Map<number, (response: any) => void>} */
  #pending = new Map();

  /** @param {object} frame */
  send(frame) {
    // A lone surrogate from the model would make the whole frame unreadable.
    const line = JSON.stringify({ jsonrpc: "2.0", ...frame }, (_key, value) =>
      typeof value === "string" ? value.toWellFormed() : value,
    );
    process.stdout.write(`${line}\n`);
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} signal
   * @returns {Promise<any>}
   */
  request(method, params, signal) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const id = ++this.#lastId;
      const abandon = () => reject(signal.reason);
      signal.addEventListener("abort", abandon);
      this.#pending.set(id, ({ result, error }) => {
        signal.removeEventListener("abort", abandon);
        if (error) reject(new Error(`${method} failed: ${error.message}`));
        else resolve(result);
      });
      this.send({ id, method, params });
    });
  }

  /** @param {{id: number}} response */
  settle(response) {
    this.#pending.get(response.id)?.(response);
    this.#pending.delete(response.id);
  }
}

/** One prompt's line to the runner. */
export class Turn {
  #connection;
  #sessionId;
  #cancellation = new AbortController();
  /** @type {Set<string>} */
  #openCalls = new Set();
  /** @type {{inputTokens: number, outputTokens: number, cachedReadTokens: number} | null} */
  usage = null;
  signal = this.#cancellation.signal;

  /**
   * @param {Connection} connection
   * @param {string} sessionId
   */
  constructor(connection, sessionId) {
    this.#connection = connection;
    this.#sessionId = sessionId;
  }

  cancel() {
    this.#cancellation.abort();
  }

  /** @param {string} text */
  say(text) {
    if (text) this.#update("agent_message_chunk", { content: { type: "text", text } });
  }

  /** @param {string} text */
  think(text) {
    if (text) this.#update("agent_thought_chunk", { content: { type: "text", text } });
  }

  addUsage(inputTokens = 0, outputTokens = 0, cachedTokens = 0) {
    // Frameworks fill in zeros when the model reported nothing.
    if (!inputTokens && !outputTokens) return;
    this.usage ??= { inputTokens: 0, outputTokens: 0, cachedReadTokens: 0 };
    this.usage.inputTokens += inputTokens;
    this.usage.outputTokens += outputTokens;
    this.usage.cachedReadTokens += cachedTokens;
  }

  /** @param {Call} call */
  startCall({ id, name, input }) {
    this.#openCalls.add(id);
    this.#update("tool_call", { toolCallId: id, title: name, rawInput: input, status: "pending" });
  }

  /**
   * @param {string} id
   * @param {ToolResult} result
   */
  finishCall(id, { output, isError }) {
    if (!this.#openCalls.delete(id)) return;
    this.#update("tool_call_update", {
      toolCallId: id,
      status: isError ? "failed" : "completed",
      content: [{ type: "content", content: { type: "text", text: output } }],
    });
  }

  /**
   * Reports `work` as a subagent.
   * @template T
   * @param {string} id
   * @param {string} name
   * @param {() => Promise<T>} work
   */
  async subagent(id, name, work) {
    this.#update("subagent_started", { id, name });
    let ok = false;
    try {
      const result = await work();
      ok = true;
      return result;
    } finally {
      this.#update("subagent_finished", { id, ok });
    }
  }

  /**
   * Whether the runner allows the call. Throws once the turn is cancelled.
   * @param {Call} call
   */
  async ask({ id, name, input }) {
    const { outcome } = await this.#request("session/request_permission", {
      toolCall: { toolCallId: id, title: name, rawInput: input },
      options: PERMISSION_OPTIONS,
    });
    if (outcome.outcome === "cancelled") this.cancel();
    this.signal.throwIfAborted();
    return outcome.optionId === "allow";
  }

  /**
   * @param {Call} call
   * @returns {Promise<ToolResult>}
   */
  runTool({ id, name, input }) {
    return this.#request("_proofmark/tool", { toolCallId: id, name, arguments: input });
  }

  /** Ends the calls that a cancellation or an error left unfinished. */
  close() {
    const output = "The turn ended before this call had a result.";
    for (const id of this.#openCalls) this.finishCall(id, { output, isError: true });
  }

  /**
   * @param {string} kind
   * @param {object} fields
   */
  #update(kind, fields) {
    const params = { sessionId: this.#sessionId, update: { sessionUpdate: kind, ...fields } };
    this.#connection.send({ method: "session/update", params });
  }

  /**
   * @param {string} method
   * @param {object} fields
   */
  #request(method, fields) {
    return this.#connection.request(method, { sessionId: this.#sessionId, ...fields }, this.signal);
  }
}

/** Answers the runner's requests. */
class Server {
  #framework;
  #connection = new Connection();
  /** @type {Map<string, Conversation>} */
  #conversations = new Map();
  /** @type {Map<string, Turn>} */
  #turns = new Map();

  /** @param {Framework} framework */
  constructor(framework) {
    this.#framework = framework;
  }

  /** @param {any} frame */
  async receive(frame) {
    if (!("method" in frame)) {
      this.#connection.settle(frame);
    } else if ("id" in frame) {
      const answer = await this.#answer(frame.method, frame.params).then(
        (result) => ({ result }),
        (error) => ({ error: describeError(error) }),
      );
      this.#connection.send({ id: frame.id, ...answer });
    } else if (frame.method === "session/cancel") {
      this.#turns.get(frame.params.sessionId)?.cancel();
    }
  }

  /**
   * @param {string} method
   * @param {any} params
   */
  async #answer(method, params) {
    switch (method) {
      case "initialize":
        return this.#initialize();
      case "session/new":
        return this.#new(params);
      case "session/resume":
        return this.#resume(params);
      case "session/fork":
        return this.#fork(params);
      case "session/prompt":
        return this.#prompt(params);
      case "session/set_model":
        this.#conversation(params.sessionId).setup.model = params.modelId;
        return {};
      case "_proofmark/history":
        return { messages: await this.#conversation(params.sessionId).history() };
      default:
        throw new RpcError(METHOD_NOT_FOUND, `unknown method: ${method}`);
    }
  }

  #initialize() {
    return {
      protocolVersion: 1,
      agentCapabilities: {
        loadSession: false,
        promptCapabilities: { image: true },
        sessionCapabilities: { resume: {}, fork: {} },
      },
      agentInfo: this.#framework.info,
    };
  }

  /** @param {OpenParams} params */
  async #new(params) {
    const setup = this.#setup(params);
    const folder = join(setup.stateDir, randomUUID());
    mkdirSync(folder, { recursive: true });
    return { sessionId: await this.#open(setup, folder) };
  }

  /** @param {OpenParams} params */
  async #resume(params) {
    const setup = this.#setup(params);
    await this.#open(setup, savedFolder(setup, params.sessionId));
    return {};
  }

  /** @param {OpenParams} params */
  async #fork(params) {
    const setup = this.#setup(params);
    const folder = join(setup.stateDir, randomUUID());
    cpSync(savedFolder(setup, params.sessionId), folder, { recursive: true });
    return { sessionId: await this.#open(setup, folder) };
  }

  /** @param {{sessionId: string, prompt: Block[]}} params */
  async #prompt({ sessionId, prompt }) {
    const conversation = this.#conversation(sessionId);
    if (this.#turns.has(sessionId)) {
      throw new RpcError(INVALID_PARAMS, "the session is already running a turn");
    }
    const unsupported = prompt.find(({ type }) => !["text", "image"].includes(type));
    if (unsupported) {
      throw new RpcError(INVALID_PARAMS, `unsupported prompt block: ${unsupported.type}`);
    }
    const turn = new Turn(this.#connection, sessionId);
    this.#turns.set(sessionId, turn);
    try {
      const stopReason = await conversation.run(prompt, turn);
      return { stopReason: turn.signal.aborted ? "cancelled" : stopReason, usage: turn.usage };
    } finally {
      this.#turns.delete(sessionId);
      turn.close();
    }
  }

  /** @param {OpenParams} params */
  #setup({ _meta: { proofmark: setup } }) {
    if (!this.#framework.wires.includes(setup.wire)) {
      throw new RpcError(INVALID_PARAMS, `unsupported wire: ${setup.wire}`);
    }
    return setup;
  }

  /**
   * @param {Setup} setup
   * @param {string} folder
   */
  async #open(setup, folder) {
    const sessionId = basename(folder);
    this.#conversations.set(sessionId, await this.#framework.open(setup, folder));
    return sessionId;
  }

  /** @param {string} sessionId */
  #conversation(sessionId) {
    const conversation = this.#conversations.get(sessionId);
    if (!conversation) throw new RpcError(INVALID_PARAMS, `unknown session: ${sessionId}`);
    return conversation;
  }
}

/**
 * @param {Setup} setup
 * @param {string} sessionId
 */
function savedFolder(setup, sessionId) {
  const folder = join(setup.stateDir, sessionId);
  if (!/^[\w-]+$/.test(sessionId) || !existsSync(folder)) {
    throw new RpcError(INVALID_PARAMS, `unknown session: ${sessionId}`);
  }
  return folder;
}

/** @param {unknown} error */
function describeError(error) {
  if (error instanceof RpcError) return { code: error.code, message: error.message };
  console.error(error);
  return { code: INTERNAL_ERROR, message: String(error) };
}

/** Not `readline`, which also splits at U+2028 and U+2029, both legal inside a JSON string. */
async function* stdinLines() {
  let unfinished = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield* lines;
  }
}

/**
 * Serves the protocol on stdio until stdin closes.
 * @param {Framework} framework
 */
export async function serve(framework) {
  // Only frames may reach stdout.
  globalThis.console = new Console(process.stderr);
  const server = new Server(framework);
  for await (const line of stdinLines()) void server.receive(JSON.parse(line));
  process.exit(0);
}
