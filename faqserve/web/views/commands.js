// The commands that feed a session, ready to copy.

import { html, useState } from "../vendor/htm-preact.js";
import { Copyable, Field } from "../ui.js";

/** Single quotes keep any text as one word in a POSIX shell. */
const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const HARNESSES = {
  "Your own Python function": ({ id }, url) =>
    `from faqserve_client import Client\n\n# grade(question) gives the score. A question has .id, .text and .data\n` +
    `result = Client(${JSON.stringify(url)}).evaluate(session_id=${JSON.stringify(id)}, score=grade, concurrency=8)`,
  "lm-evaluation-harness": (session, url) => `${start("lm-eval", session, url)} --model hf --model_args ${quoted(`pretrained=${session.model}`)} --tasks TASK`,
  Inspect: (session, url) => `${start("inspect", session, url)} TASK --model=${quoted(session.model)}`,
  "An OpenAI-compatible endpoint": (session, url) => `${start("endpoint", session, url)} --base-url BASE_URL --model=${quoted(session.model)}`,
  "Any program, through pipes": ({ id }, url) =>
    `faqserve-client ask ${quoted(id)} --url ${quoted(url)} --count 8 | YOUR_GRADER | faqserve-client tell ${quoted(id)} --url ${quoted(url)}`,
};

const start = (command, { id }, url) => `faqserve-client ${command} --url ${quoted(url)} --session ${quoted(id)}`;

export function Commands({ session }) {
  const [harness, setHarness] = useState(Object.keys(HARNESSES)[0]);
  const url = new URL(".", location.href).href.replace(/\/$/, "");
  let text = HARNESSES[harness](session, url);
  if (session.baseline && text.startsWith("from")) text = text.replace("score=grade", "$&, baseline_score=grade_baseline");
  return html`<div class="stack">
    <div class="fields">
      <${Field} label="What scores the questions" options=${Object.keys(HARNESSES)} value=${harness} onInput=${(event) => setHarness(event.target.value)} />
    </div>
    <${Copyable} text=${text} />
  </div>`;
}
