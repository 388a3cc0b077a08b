// The form for a new job.

import { call, upload } from "./api.js";
import { el } from "./dom.js";
import { field, form } from "./widgets.js";

/** @import { Act, Page } from "./widgets.js" */

/** @param {FormData} values */
async function submit(values) {
  const file = values.get("file");
  const filled = Object.fromEntries(
    [...values].filter(([, value]) => typeof value === "string" && value.trim()),
  );
  const hasFile = file instanceof File && file.name !== "";
  if (hasFile === "document_text" in filled)
    throw new Error("Either paste a text or choose a file.");
  /** @type {{job_id: string}} */
  const { job_id } = await call(
    "POST",
    "jobs",
    hasFile ? { ...filled, file_id: await upload(file) } : filled,
  );
  location.hash = `#/jobs/${job_id}`;
}

/**
 * @param {Act} act
 * @returns {Page}
 */
export function submitPage(act) {
  const render = () => [
    el("div.title", {}, el("h1", {}, "New job")),
    el(
      "section.card.narrow",
      {},
      form(
        (values) => act(() => submit(values)),
        field("Document", el("textarea", { name: "document_text", rows: 10 })),
        field(
          "Or a file: text, PDF, DOCX, HTML or a table",
          el("input", { name: "file", type: "file" }),
        ),
        field(
          "Prompt",
          el("input", {
            name: "prompt",
            placeholder: "A summary of each chunk. Use {{text}} or {{column}}.",
          }),
        ),
        field(
          "Reduce",
          el("input", {
            name: "reduce",
            placeholder: "None. For one answer: Merge these summaries: {{text}}",
          }),
        ),
        field("Model", el("input", { name: "model", placeholder: "The server's default" })),
        el("button.primary", {}, "Submit"),
      ),
    ),
  ];
  return { render };
}
