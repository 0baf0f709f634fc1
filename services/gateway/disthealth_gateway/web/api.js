// Asking the gateway. Paths are relative, so the page also works behind a proxy under a prefix.

// A gateway that is frozen takes a connection and never answers.
const PATIENCE_MS = 10_000;
const LARGEST_PAGE = 1000;

export class Refusal extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `The gateway answered ${status}.`);
    Object.assign(this, { status, problem });
  }
}

export async function request(path, options) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Refusal(0, { detail: "The gateway does not answer." });
  });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({})));
}

export async function get(path, signal, headers) {
  const signals = [signal, AbortSignal.timeout(PATIENCE_MS)].filter(Boolean);
  return (await request(path, { signal: AbortSignal.any(signals), headers })).json();
}

/** The first `count` items of a list, from as many pages as that takes. */
export async function getItems(path, filters, count, signal) {
  const items = [];
  for (let cursor = null; ; ) {
    const limit = Math.min(count - items.length, LARGEST_PAGE);
    const page = await get(`${path}?${query({ ...filters, cursor, limit })}`, signal);
    items.push(...page.items);
    if (!page.next || items.length >= count) return { ...page, items };
    cursor = page.next;
  }
}

/** Each value of an answer in JSON Lines, as it arrives. */
export async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const whole = (rest + part.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

export function query(parameters) {
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
}
