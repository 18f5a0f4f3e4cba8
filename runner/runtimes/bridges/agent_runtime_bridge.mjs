// Runs Clear Ideas' Agent Runtime behind the bridge protocol.

import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";

import { INVALID_PARAMS, METHOD_NOT_FOUND, RpcError, serve } from "./bridge.mjs";

/** @import * as AgentRuntime from "@clearideas/agent-runtime" */
/** @import { Block, Setup, StopReason, Turn } from "./bridge.mjs" */

const PACKAGE = "@clearideas/agent-runtime";
// The runner's gateway enforces limits, so the runtime's own must never be reached first.
const UNLIMITED = 1_000_000_000;
const DENIED = { output: "The user denied this tool call.", isError: true };
/** @type {Record<string, StopReason>} */
const STOP_REASONS = { length: "max_tokens", "content-filter": "refusal" };

const packageRoot = process.env.PROOFMARK_PACKAGE_ROOT;
if (!packageRoot) throw new Error("PROOFMARK_PACKAGE_ROOT must name the folder with node_modules");
const entry = createRequire(resolve(packageRoot, "package.json")).resolve(PACKAGE);
const requireBesideRuntime = createRequire(entry);
/** @type {typeof import("@clearideas/agent-runtime")} */
const runtime = requireBesideRuntime(entry);
/** @type {typeof import("ai")} */
const ai = requireBesideRuntime("ai");
/** @type {typeof import("@ai-sdk/openai")} */
const { createOpenAI } = requireBesideRuntime("@ai-sdk/openai");
/** @type {typeof import("@ai-sdk/openai-compatible")} */
const { createOpenAICompatible } = requireBesideRuntime("@ai-sdk/openai-compatible");

/**
 * One prompt step. The system prompt is a variable and the user's text is a message, because the
 * runtime expands `{{ }}` in neither.
 * @param {Setup} setup
 */
function oneStepManifest(setup) {
  return runtime.defineAgent({
    schemaVersion: "1.0",
    model: { ref: "proofmark" },
    variables: [{ key: "system", type: "string", value: setup.systemPrompt ?? "" }],
    messages: { required: true },
    steps: [
      {
        id: "turn",
        type: "prompt",
        systemPrompt: "{{ system }}",
        history: "all",
        tools: setup.tools.map((tool) => tool.name),
      },
    ],
  });
}

/**
 * Sends every model that a manifest names to the session's model, with the session's settings.
 * @param {Setup} setup
 * @param {Turn} turn
 * @returns {AgentRuntime.ModelAdapter}
 */
function modelAdapter(setup, turn) {
  const endpoint = { baseURL: setup.baseUrl, apiKey: setup.apiKey };
  const model =
    setup.wire === "chat"
      ? createOpenAICompatible({
          ...endpoint,
          name: "openai",
          includeUsage: true,
          supportsStructuredOutputs: true,
        })(setup.model)
      : createOpenAI(endpoint).responses(setup.model);
  const reasoning = setup.reasoning ? { reasoningEffort: setup.reasoning } : {};
  const wireOptions =
    setup.wire === "chat"
      ? reasoning
      : // Stored responses are replayed by reference, and effort is dropped for unknown models.
        { store: false, ...reasoning, ...(setup.reasoning ? { forceReasoning: true } : {}) };
  /** @type {(options: any) => any} */
  const withSettings = (options) => ({
    ...options,
    maxRetries: 0,
    temperature: setup.temperature ?? undefined,
    providerOptions: { openai: { ...options.providerOptions?.openai, ...wireOptions } },
  });
  const adapter = new runtime.AiSdkModelAdapter({
    resolveModel: () => model,
    generateText: (options) => ai.generateText(withSettings(options)),
    streamText: (options) => ai.streamText(withSettings(options)),
  });
  return {
    generate: (request) => adapter.generate(request),
    // The runtime's own events leave out a call's arguments.
    async *stream(request) {
      for await (const event of adapter.stream(request)) {
        if (event.type === "tool-call") turn.startCall(event.call);
        yield event;
      }
    },
  };
}

/**
 * @param {Setup} setup
 * @param {Turn} turn
 * @returns {AgentRuntime.ToolAdapter}
 */
function toolAdapter({ tools }, turn) {
  return {
    listTools: async () =>
      tools.map(({ name, description, parameters }) => ({
        name,
        description,
        inputSchema: parameters,
      })),
    async executeTool(call) {
      // The runtime cannot pause for one tool call, so the question is asked here.
      const mustAsk = tools.some((tool) => tool.name === call.name && tool.ask);
      const result = mustAsk && !(await turn.ask(call)) ? DENIED : await turn.runTool(call);
      turn.finishCall(call.id, result);
      const identity = { callId: call.id, name: call.name };
      return result.isError
        ? { ...identity, error: { code: "tool_failed", message: result.output } }
        : { ...identity, output: result.output };
    },
  };
}

/**
 * @param {Turn} turn
 * @returns {AgentRuntime.ApprovalAdapter}
 */
function approvalAdapter(turn) {
  return {
    async requestApproval({ stepId, prompt }) {
      const call = { id: randomUUID(), name: "approval", input: { step: stepId, prompt } };
      return { approved: await turn.ask(call), respondedAt: new Date().toISOString() };
    },
  };
}

/**
 * @param {Turn} turn
 * @param {boolean} streamsText
 * @returns {AgentRuntime.EventSink & {stopReason: StopReason}}
 */
function eventSink(turn, streamsText) {
  return {
    stopReason: "end_turn",
    emit({ type, data = {} }) {
      if (type === "model.text.delta" && streamsText) {
        turn.say(String(data.delta));
      } else if (type === "model.reasoning.delta") {
        turn.think(String(data.delta));
      } else if (type === "model.tool.completed" && data.rejected) {
        const output = `The runtime rejected this call: ${data.errorCode}`;
        turn.finishCall(String(data.toolCallId), { output, isError: true });
      } else if (type === "model.completed") {
        this.stopReason = STOP_REASONS[String(data.finishReason)] ?? "end_turn";
      } else if (type === "model.usage") {
        const usage = /** @type {AgentRuntime.ModelUsage} */ (data.usage);
        if (usage.metadata?.estimated) return;
        turn.addUsage(usage.inputTokens, usage.outputTokens, usage.cachedInputTokens);
      }
    },
  };
}

/**
 * The runtime refuses undeclared variables, but a case's may be meant for other runtimes too.
 * @param {AgentRuntime.AgentManifest} manifest
 * @param {AgentRuntime.AgentVariableOverride[]} variables
 */
function declaredVariables(manifest, variables) {
  return variables.filter(({ key }) => manifest.variables?.some((known) => known.key === key));
}

/**
 * @param {Block} block
 * @returns {AgentRuntime.ConversationContentPart}
 */
function contentPart(block) {
  return block.type === "text"
    ? { type: "text", text: block.text }
    : { type: "image", data: block.data, mediaType: block.mimeType };
}

/** @param {Array<Block | AgentRuntime.ConversationContentPart>} parts */
function textOf(parts) {
  return parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

/** Each turn is one run, `turn-1` onwards, that starts from the messages of the run before it. */
class Conversation {
  #manifest;
  #manifestSource;
  #runStore;
  #artifacts;

  /**
   * @param {Setup} setup
   * @param {string} folder
   */
  static async open(setup, folder) {
    if (!setup.manifest) return new Conversation(setup, folder, oneStepManifest(setup));
    const source = new runtime.FileAgentManifestSource(dirname(setup.manifest));
    const manifest = await source.loadManifest(basename(setup.manifest));
    return new Conversation(setup, folder, manifest, source);
  }

  /**
   * @param {Setup} setup
   * @param {string} folder
   * @param {AgentRuntime.AgentManifest} manifest
   * @param {AgentRuntime.AgentManifestSource} [manifestSource] Where a user's manifest came from.
   */
  constructor(setup, folder, manifest, manifestSource) {
    this.setup = setup;
    this.#manifest = manifest;
    this.#manifestSource = manifestSource;
    this.#runStore = new runtime.FileRunStore(join(folder, "runs"));
    this.#artifacts = new runtime.FileArtifactStore(join(folder, "artifacts"));
  }

  /**
   * @param {Block[]} prompt
   * @param {Turn} turn
   * @returns {Promise<StopReason>}
   */
  async run(prompt, turn) {
    const manifest = this.#manifest;
    if (!manifest.messages && prompt.some((block) => block.type === "image")) {
      throw new RpcError(INVALID_PARAMS, "a manifest must declare `messages` to receive images");
    }
    const { turns, messages } = await this.#stored();
    messages.push({ role: "user", content: prompt.map(contentPart) });
    // Only at its end does a user's manifest show which of its steps' text is the answer.
    const streamsText = !this.#manifestSource;
    const values = streamsText ? {} : { ...this.setup.vars, prompt: textOf(prompt) };
    const variables = Object.entries(values).map(([key, value]) => ({ key, value }));
    const events = eventSink(turn, streamsText);
    try {
      const { output = "" } = await this.#runtime(manifest, turn, events).run({
        runId: `turn-${turns + 1}`,
        variables: declaredVariables(manifest, variables),
        messages: manifest.messages ? messages : undefined,
        signal: turn.signal,
      });
      if (!streamsText) turn.say(typeof output === "string" ? output : JSON.stringify(output));
      return events.stopReason;
    } catch (error) {
      if (turn.signal.aborted || runtime.isRunCancelledError(error)) return "cancelled";
      if (error instanceof runtime.ModelCompletionError && events.stopReason !== "end_turn") {
        return events.stopReason;
      }
      throw error;
    }
  }

  async history() {
    if (!this.#manifest.messages) {
      throw new RpcError(METHOD_NOT_FOUND, "a manifest must declare `messages` to have a history");
    }
    const { messages } = await this.#stored();
    return messages
      .map(({ role, content }) => ({ role, text: textOf(content) }))
      .filter(({ text }) => text);
  }

  async #stored() {
    /** @type {AgentRuntime.ConversationMessage[]} */
    let messages = [];
    for (let turns = 0; ; turns++) {
      /** @type {AgentRuntime.RunRecord | AgentRuntime.CompletedRunRecord | null} */
      const run = await this.#runStore.loadRun(`turn-${turns + 1}`);
      if (!run) return { turns, messages };
      /** @type {Partial<AgentRuntime.CompletedRunRecord["messages"]>} */
      const kept = run.messages;
      // A run that did not complete has no output, only what it was given.
      messages = kept?.output ?? kept?.supplied ?? [];
    }
  }

  /**
   * @param {AgentRuntime.AgentManifest} manifest
   * @param {Turn} turn
   * @param {AgentRuntime.EventSink} events
   * @returns {AgentRuntime.AgentRuntime}
   */
  #runtime(manifest, turn, events) {
    return runtime.createAgentRuntime({
      manifest,
      runStore: this.#runStore,
      artifacts: this.#artifacts,
      model: modelAdapter(this.setup, turn),
      tools: toolAdapter(this.setup, turn),
      approvals: approvalAdapter(turn),
      subRuns: { execute: (request) => this.#subRun(request, turn) },
      eventSinks: [events],
      // No code or webhook steps: they would act outside the runner's policy.
      stepExecutors: [
        new runtime.PromptStepExecutor({ defaultMaxToolCalls: UNLIMITED }),
        new runtime.LoopStepExecutor(),
        new runtime.ApprovalStepExecutor(),
        new runtime.SubRunStepExecutor(),
      ],
      policies: { modelRetry: { maxAttempts: 1 } },
      messages: {
        // Every artifact in the history was stored by an earlier turn.
        authorizeArtifact: () => true,
        maxInlineBytes: UNLIMITED,
        maxSuppliedBytes: UNLIMITED,
        maxSuppliedMessages: UNLIMITED,
      },
    });
  }

  /**
   * @param {AgentRuntime.SubRunRequest} request
   * @param {Turn} turn
   */
  async #subRun(request, turn) {
    const manifest =
      request.manifest ?? (await this.#manifestSource?.loadManifest(request.manifestReference));
    if (!manifest) throw new Error(`sub-run step ${request.stepId} names no manifest`);
    const runId = randomUUID();
    return turn.subagent(runId, manifest.name ?? request.stepId, () =>
      this.#runtime(manifest, turn, eventSink(turn, false)).run({
        runId,
        variables: declaredVariables(manifest, request.variables),
        messages: request.messages,
        signal: turn.signal,
      }),
    );
  }
}

await serve({
  info: { name: PACKAGE, version: requireBesideRuntime("../package.json").version },
  wires: ["chat", "responses"],
  open: Conversation.open,
});
