// Asking the gateway. Paths are relative, so the page also works behind a proxy under a prefix.

// A gateway that is frozen takes a connection and never answers.
const TIMEOUT_MS = 10_000;

/** The gateway's "no", with its problem document. The status is 0 when no answer came. */
export class Refusal extends Error {
  /** @param {number} status @param {Record<string, any>} problem */
  constructor(status, problem, retryAfterMs = 0) {
    super(problem.detail ?? `The gateway answered ${status}.`);
    this.status = status;
    this.problem = problem;
    this.retryAfterMs = retryAfterMs;
  }
}

/** For `catch`: gives a refusal with this status, and throws anything else on. */
export function refusalWith(/** @type {number} */ status) {
  return (/** @type {unknown} */ error) => {
    if (error instanceof Refusal && error.status === status) return error;
    throw error;
  };
}

/** @param {string} path @param {RequestInit} options */
export async function request(path, options) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Refusal(0, { detail: "The gateway does not answer." });
  });
  if (response.ok) return response;
  const retryAfterMs = 1000 * Number(response.headers.get("Retry-After")) || 0;
  throw new Refusal(response.status, await response.json().catch(() => ({})), retryAfterMs);
}

/**
 * @template {Route} R
 * @param {R} route
 * @param {Query} [parameters]
 * @param {AbortSignal} [signal]
 * @param {HeadersInit} [headers]
 * @returns {Promise<Answer<R>>}
 */
export async function get(route, parameters, signal, headers) {
  return (await request(pathTo(route, parameters), { signal: inTime(signal), headers })).json();
}

/** @param {AbortSignal} [signal] */
export function inTime(signal) {
  return AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]);
}

/** The parameter `id` fills its place in the route, if it has one. @param {Route} route @param {Query} parameters */
export function pathTo(route, parameters = {}) {
  const { id, ...rest } = parameters;
  return withQuery(route.slice(1).replace("{id}", String(id)), route.includes("{id}") ? rest : parameters);
}

/** @param {string} path @param {Query} parameters */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

export const LARGEST_PAGE = 1000;

/**
 * The first `count` items of a list, from as many pages as that takes.
 * @template Item
 * @param {(paging: Query) => Promise<Page<Item>>} getPage
 * @param {number} count
 * @param {string | null} [cursor]
 * @returns {Promise<Page<Item>>}
 */
export async function getItems(getPage, count, cursor) {
  const page = await getPage({ cursor, limit: Math.min(count, LARGEST_PAGE) });
  if (!page.next || page.items.length >= count) return page;
  const rest = await getItems(getPage, count - page.items.length, page.next);
  return { ...rest, items: [...page.items, ...rest.items] };
}

/** Each value of an answer in JSON Lines, as it arrives. @param {Response} response */
export async function* lines(response) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop() ?? "";
    yield* whole.map((line) => JSON.parse(line));
  }
}
