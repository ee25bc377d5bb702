"use strict";
const PAGE_SIZE = 20;
const OUTCOMES = { r: "right", w: "wrong", s: "scored", u: "unparsed", c: "cut off", t: "timed out",
  n: "no verdict from the judge", h: "awaits its label" };
const FINISHES = { cap: "reached the cap", in_thinking: "ended while thinking", refused: "refused", filtered: "filtered" };
const byId = (id) => document.getElementById(id);
const figure = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const letter = (index) => index < 26 ? String.fromCharCode(65 + index) : String(index + 1);

{% include "script/data.js" %}

{% include "script/cards.js" %}

{% include "script/filters.js" %}
