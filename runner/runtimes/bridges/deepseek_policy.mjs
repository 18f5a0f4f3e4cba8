// A plugin for DeepSeek Harness. None of its settings removes `write` but not `read`, or asks
// before an ordinary call.

/**
 * @typedef {object} Policy
 * @property {string} mode
 * @property {string[]} offered
 * @property {string[]} denied
 * @property {string[]} screened
 * @property {Record<string, boolean>} offers
 * @property {Record<string, boolean>} screens
 * @property {boolean} asks
 * @property {string} [prompt]
 * @property {object} request
 *
 * @typedef {{name: string, arguments?: {sandbox_permissions?: string}}} Call
 * @typedef {{tools: {name: string}[], sections: object[]}} Assembly
 *
 * @typedef {object} Context
 * @property {{guard(refusal: (call: Call) => string | undefined): void}} tools
 * @property {(event: string, listener: Function, options: object) => void} on
 * @property {(name: string, service: object) => void} provide
 */

export const inject = ["tools"];

/** @param {string} name */
const kindOfUnlisted = (name) => (name.includes("mcp_") ? "mcp" : "other");

/**
 * @param {Context} ctx
 * @param {Policy} policy
 */
export function apply(ctx, policy) {
  /** @param {string} name */
  const isOffered = (name) =>
    policy.offered.includes(name) ||
    (!policy.denied.includes(name) && policy.offers[kindOfUnlisted(name)]);

  /** @param {string} name */
  const isScreened = (name) =>
    policy.offered.includes(name)
      ? policy.screened.includes(name)
      : policy.screens[kindOfUnlisted(name)];

  /** @param {Call} call */
  function refusal(call) {
    if (!isOffered(call.name)) return "The harness does not offer this tool.";
    const mode = call.arguments?.sandbox_permissions ?? policy.mode;
    return mode === policy.mode ? undefined : "The harness does not allow another sandbox mode.";
  }

  /**
   * @param {Call} call
   * @param {() => Promise<{kind: string}>} next
   */
  async function askFirst(call, next) {
    const decision = await next();
    const asks = policy.asks && decision.kind === "allow" && isScreened(call.name);
    return asks && !refusal(call) ? { kind: "ask" } : decision;
  }

  /**
   * @param {unknown} _assembly
   * @param {unknown} _context
   * @param {() => Promise<Assembly>} next
   */
  async function assemble(_assembly, _context, next) {
    const assembly = await next();
    const own = { name: "proofmark", text: policy.prompt, interpolate: false };
    const sections = policy.prompt ? [...assembly.sections, own] : assembly.sections;
    return { ...assembly, sections, tools: assembly.tools.filter((tool) => isOffered(tool.name)) };
  }

  /**
   * @param {unknown} _step
   * @param {() => Promise<object>} next
   */
  const tune = async (_step, next) => ({ ...(await next()), ...policy.request });

  const outermost = { prepend: true };
  ctx.tools.guard(refusal);
  ctx.on("tools/pre-execute", askFirst, outermost);
  ctx.on("system-prompt/assemble", assemble, outermost);
  ctx.on("agent/request", tune, outermost);
  ctx.provide("proofmark", policy);
}
