// The three ways in which something can fail: it is refused, it gets no answer, or this code has a bug.

/** The server, or a check in the page, has said no. The message gives the cause. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} [status] Of the server's answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The request may or may not have had its effect. */
export class NoAnswer extends Error {}

/**
 * Also logs an error that is a bug.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof Refusal || error instanceof NoAnswer) return error.message;
  reportError(error);
  return `The dashboard has a bug (${error}). Reloading the page may help.`;
}
