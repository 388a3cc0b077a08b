// The file of a new job. It is uploaded as soon as it is chosen, so that its columns can be offered.

import { withQuery } from "./address.js";
import { get, upload } from "./api.js";
import { el } from "./dom.js";
import { changeDraft, draft, entered } from "./draft.js";
import { explain, Refusal } from "./errors.js";
import { glimpse } from "./result.js";
import { button, clipped, field, notice } from "./widgets.js";

/** @import { Preview } from "./types.js" */

const PREVIEW_TIMEOUT_MS = 30_000;

/** @param {() => void} onChange */
export function fileField(onChange) {
  /** @type {{file: File, bytesSent: number} | null} */
  let sending = null;
  /** @type {Preview | null} */
  let preview = null;
  let problem = "";
  let abort = new AbortController();
  let work = Promise.resolve();

  /**
   * Gives up any earlier upload or preview.
   * @param {(signal: AbortSignal) => Promise<void>} task
   */
  function begin(task) {
    abort.abort();
    abort = new AbortController();
    const { signal } = abort;
    [sending, preview, problem] = [null, null, ""];
    /** @param {unknown} error */
    const fail = (error) => {
      if (!signal.aborted) [sending, problem] = [null, explain(error)];
    };
    work = task(signal).catch(fail).then(onChange);
  }

  /** @param {AbortSignal} signal */
  async function loadPreview(signal) {
    if (!draft.file) return;
    const skip_unreadable = entered("skip_unreadable") && "true";
    const query = { encoding: entered("encoding").trim(), skip_unreadable };
    const path = withQuery(`uploads/${draft.file.id}/preview`, query);
    preview = await get(path, { signal, timeoutMs: PREVIEW_TIMEOUT_MS });
  }

  /** @param {File | undefined} file */
  function choose(file) {
    changeDraft({ file: null });
    begin(async (signal) => {
      if (!file) return;
      /** @param {number} bytesSent */
      const onProgress = (bytesSent) => {
        sending = { file, bytesSent };
        onChange();
      };
      onProgress(0);
      const id = await upload(file, onProgress, signal);
      changeDraft({ file: { id, name: file.name, bytes: file.size } });
      sending = null;
      onChange();
      await loadPreview(signal);
    });
  }

  function render() {
    /** @param {Event} event */
    const onchange = ({ target }) => {
      if (!(target instanceof HTMLInputElement && target.files?.length)) return;
      choose(target.files[0]);
      // So that choosing the same file again, once it is mended, counts as a change.
      target.value = "";
    };
    const name = sending?.file.name ?? draft.file?.name;
    const picker = el("input", { type: "file", onchange });
    return [
      name &&
        el(
          "div.inline",
          { key: "file" },
          el("strong", {}, clipped(name)),
          button("Remove", () => choose(undefined)),
        ),
      sending &&
        el("progress.running", {
          max: sending.file.size || 1,
          value: sending.bytesSent,
          "aria-label": "Upload",
        }),
      preview &&
        el(
          "div.preview",
          {},
          preview.rows.map((row) => el("small", {}, clipped(glimpse(row)))),
        ),
      preview?.warnings.map((warning) => notice("paused", warning)),
      field(name ? "Or another file" : "Or a file: a table, PDF, DOCX, HTML or text", picker),
      problem && el("div", { key: "problem", role: "alert" }, notice("failed", problem)),
    ];
  }

  return {
    render,
    isChosen: () => Boolean(sending ?? draft.file),
    reread: () => sending || begin(loadPreview),
    remove: () => choose(undefined),
    /** Waits for the upload. If that has failed, the job must not go on with a pasted text instead. */
    async uploaded() {
      await work;
      if (problem && !draft.file) throw new Refusal(problem);
    },
    /** The variables that a prompt can use. */
    columns() {
      if (preview?.kind === "table") return preview.columns;
      return preview?.kind === "document" || !(sending ?? draft.file) ? ["text"] : [];
    },
  };
}
