// The page's address, such as `#/jobs/ID?status=failed&from=1500`. It holds every filter and
// position, so that Back, a reload and a shared link all show the same thing.

/** @typedef {Record<string, string | number | null | undefined>} Parameters */

export function address() {
  const [, path = "", query] = location.hash.match(/^#\/?([^?]*)\??(.*)$/) ?? [];
  return { path, query: new URLSearchParams(query) };
}

/** @param {string} name */
export const parameter = (name) => address().query.get(name) ?? "";

/**
 * Leaves out the parameters that are empty.
 * @param {string} path
 * @param {Parameters} parameters
 */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return query.size ? `${path}?${query}` : path;
}

/** @param {Parameters} changes */
function changed(changes) {
  const { path, query } = address();
  return withQuery(`#/${path}`, { ...Object.fromEntries(query), ...changes });
}

/**
 * Changes some parameters, as a step that Back undoes.
 * @param {Parameters} changes
 */
export const navigate = (changes) => location.assign(changed(changes));

/**
 * The same without a step in the history, as for each letter that is typed.
 * @param {Parameters} changes
 */
export const adjust = (changes) => location.replace(changed(changes));
