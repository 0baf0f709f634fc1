// What outlasts a reload. It belongs to one tab, and goes when that is closed.

/** @param {string} key */
export function recall(key) {
  try {
    return JSON.parse(sessionStorage.getItem(`disthealth:${key}`) ?? "null");
  } catch {
    return null; // the browser forbids storage
  }
}

/** @param {string} key @param {unknown} value */
export function remember(key, value) {
  try {
    sessionStorage.removeItem(`disthealth:${key}`); // if the new value does not fit, the old must not pass for it
    sessionStorage.setItem(`disthealth:${key}`, JSON.stringify(value));
  } catch {
    // The page works without it.
  }
}
