// JSON in which an integer keeps all its digits, however long it is.

/** @type {((text: string) => unknown) | undefined} Older browsers lack it, and round instead. */
const rawJSON = Reflect.get(JSON, "rawJSON");

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepDigits(_key, value, context) {
  const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isRounded && rawJSON && context?.source ? rawJSON(context.source) : value;
}

/** @param {string} text */
export const parse = (text) => JSON.parse(text, keepDigits);

/**
 * A string as it is, and any other value as JSON.
 * @param {unknown} value
 * @param {number} [indent]
 */
export const asText = (value, indent = 2) =>
  typeof value === "string" ? value : JSON.stringify(value, null, indent);
