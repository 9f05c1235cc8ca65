// What a form asks once its reference is last-pass.

import { html } from "../vendor/htm-preact.js";
import { Field, numberIn, Tick } from "../forms.js";

export const LAST_PASS = "last-pass";

export const SeriesFields = ({ fields: [values, bind, set] }) =>
  html`<${Field} label="Max drift" type="number" min="0" hint="How much worse than the series' first run still passes." ...${bind("max_drift")} />
    <${Tick} checked=${values.isNewSeries} onTick=${(ticked) => set("isNewSeries", ticked)}>Start a new series: this run becomes the reference, and gets no verdict<//>`;

/** The request's settings for these fields. The first run of a new series names no reference. */
export const seriesIn = ({ max_drift, isNewSeries }) => ({ series: true, max_drift: numberIn(max_drift), reference: isNewSeries ? undefined : LAST_PASS });
