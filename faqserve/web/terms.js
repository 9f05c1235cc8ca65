// Our words, explained where they stand.

import { html } from "./vendor/htm-preact.js";

const MEANINGS = {
  "anytime interval": "A wider interval that holds however often you look and whenever you stop. Quote it while a run is under way, in a run with a threshold, and after a stop by hand.",
  "fixed interval": "The narrower interval. It holds only once a run has reached the width or the budget that was set beforehand.",
  interval: "The range in which the true score very likely lies. A 95% interval holds it in 19 of 20 runs. More questions make it narrower.",
  confidence: "How often the interval holds the true score: at 95%, in 19 of 20 runs.",
  "label ratio": "How many questions a plain random sample would need for the same precision, for each one that was asked here. At 2×, you paid half as much.",
  label: "The model's score on one question, which costs one call to the model. It is not the correct answer.",
  call: "One question put to one model. In a paired run, each question takes two.",
  width: "An interval's high end less its low end. A width of 0.05 is about ±0.025. Half the width takes up to four times the questions.",
  "full run": "Asking the model every question of the benchmark once, as a harness does by itself.",
  "expected score": "For a model that answers at random, as at a temperature above 0: the average of all the full runs that it could give.",
  "random sample": "Questions picked by chance alone. It is the yardstick for what faqserve saves.",
  "equal epochs": "Asking every question equally often. It is the yardstick for a model that answers at random.",
  bank: "A benchmark's questions, together with earlier models' scores on them.",
  history: "Earlier models' scores on each question. It shows which questions are worth asking. A poor history costs questions, but never makes an interval wrong.",
  session: "One evaluation of one model on one bank. It asks until the interval is narrow enough, a budget is spent or a verdict is reached.",
  suite: "One model evaluated on several tasks at once. The questions go to the tasks where they narrow the overall score most.",
  race: "A search for the best of several models. All answer the same questions, and a model drops out once it is shown not to beat the leader.",
  wave: "One round of questions that is asked whole and answered whole, as for a batch job. A run with waves finishes in at most that many.",
  tolerance: "A gap that is too small to matter. A race may pick a model that is this far behind the true best.",
  threshold: "The score that a model must reach. A run stops as soon as the score is shown to lie above or below it.",
  verdict: "The finding that a score lies above or below its threshold. It is given once the quoted interval excludes the threshold.",
  gate: "A check that passes or fails by a threshold, as before a release.",
  baseline: "A second model that answers the same questions. The result is then the first model's score less the baseline's.",
  reference: "An earlier result with which a model is compared: a stored full run, or any finished session.",
  parent: "A close relative of the model, such as an earlier checkpoint. Its scores only guide the choice of questions.",
  budget: "The most questions that a run may ask.",
  hole: "A question for which a model of the history has no score.",
  group: "A subject or a subtask of the benchmark.",
  macro: "An average in which each group has the same say, however many questions it has.",
  backtest: "A trial on models whose true scores are known. It shows what is saved, and whether the intervals hold.",
  fit: "What is learnt from a history, to predict how a new model will do on each question.",
  harness: "The program that asks a model questions and marks its answers, such as lm-eval or Inspect.",
  surprise: "A score that lies far from what was predicted for the question.",
  flipped: "A question on which one of the two models is right and the other wrong.",
  paper: "The published method that faqserve builds on, Factorized Active Querying. It is here for comparison only.",
};
// Users' names stand in quotes, or hold signs, and are never taken for terms.
const IN_A_SENTENCE = new RegExp(`(?<!\\w)'[^']*'|(?<![\\w/.-])(${Object.keys(MEANINGS).join("|")})s?(?![\\w/-])`, "gi");
const MARGIN = 8;

function explain(event, meaning) {
  event.preventDefault();
  const note = document.getElementById("meaning");
  const place = event.currentTarget.getBoundingClientRect();
  note.showPopover();
  note.textContent = meaning;
  const { offsetWidth: width, offsetHeight: height } = note;
  const fitsBelow = place.bottom + height + MARGIN < innerHeight;
  note.style.left = `${Math.max(MARGIN, Math.min(place.left, document.documentElement.clientWidth - width - MARGIN))}px`;
  note.style.top = `${scrollY + (fitsBelow ? place.bottom + 4 : place.top - height - 4)}px`;
}

export const hideMeaning = () => document.getElementById("meaning").hidePopover();

export function Term({ name, children }) {
  const meaning = MEANINGS[name];
  return html`<button type="button" class="term" aria-description=${meaning} onClick=${(event) => explain(event, meaning)} onBlur=${hideMeaning}>${children ?? name}</button>`;
}

/** A sentence in which the first use of each term can be asked about. Anything but text stays as it is. `seen` has the terms used before. */
export function explained(text, seen = new Set()) {
  if (typeof text !== "string") return text;
  const parts = [];
  let done = 0;
  for (const { 0: whole, 1: term, index } of text.matchAll(IN_A_SENTENCE)) {
    const name = term?.toLowerCase();
    if (!name || seen.has(name)) continue;
    seen.add(name);
    parts.push(text.slice(done, index), html`<${Term} name=${name}>${whole}<//>`);
    done = index + whole.length;
  }
  return [...parts, text.slice(done)];
}
