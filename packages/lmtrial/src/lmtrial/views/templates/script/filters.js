// What the reader has chosen. The controls and the list are both drawn from it, and the browser's history keeps it.
const chosen = { task: 0, who: "", order: "", category: null, search: "", each: {}, page: 0, ...history.state?.[document.title] };
let drawings = 0, typing;

const remember = () => history.replaceState({ [document.title]: chosen }, "");

function whoIsRight(means) {
  if (means.includes(null)) return null;
  return means.every((mean) => mean === 1) ? "all" : means.every((mean) => mean === 0) ? "none" : "some";
}

// The filters for one model: their words with one response and with repeats, and their test.
const FARING = {
  right: ["right", "always right", (mean) => mean === 1],
  mixed: [null, "sometimes right", (mean) => mean > 0 && mean < 1],
  wrong: ["wrong", "never right", (mean) => mean === 0],
  unmarked: ["cut off or unparsed", "some cut off or unparsed", (_, codes) => /[uctn]/.test(codes)],
};
const average = (means) => means.reduce((sum, mean) => sum + mean) / means.length;
const ORDERS = {
  lowest: average,
  highest: (means) => -average(means),
  apart: (means) => Math.min(...means) - Math.max(...means),
};

function faringsOf(task, model) {
  const words = (key) => FARING[key][task.repeats > 1 ? 1 : 0];
  const applies = (key) => key === "unmarked" ? task.questions.some((question) => FARING[key][2](null, question.codes[model]))
    : task.isRightOrWrong && words(key);
  return Object.keys(FARING).filter(applies).map((key) => [key, words(key)]);
}

// Another task may lack what a filter goes by. Gives the names of the filters that had to be dropped.
function fitTo(task) {
  const dropped = [];
  const drop = (name, key, value) => { dropped.push(name); chosen[key] = value; };
  if (chosen.who && !task.isRightOrWrong) drop("Right for", "who", "");
  if (chosen.category !== null && (task.categories.length < 2 || !task.categories.includes(chosen.category))) {
    drop("Category", "category", null);
  }
  for (const [name, wanted] of Object.entries(chosen.each)) {
    const model = task.names.indexOf(name);
    if (model >= 0 && faringsOf(task, model).some(([key]) => key === wanted)) continue;
    dropped.push(name);
    delete chosen.each[name];
  }
  return dropped;
}

function fillSelect(select, options, value) {
  select.replaceChildren(...options.map(([key, words]) => Object.assign(element("option", "", words), { value: key })));
  select.value = value;
  return select;
}

function drawControls(task) {
  byId("task").selectedIndex = chosen.task;
  byId("left-out").textContent = task.leftOut.length ? `To stay small, this page leaves out ${task.leftOut.join(", and ")}. `
    + "lmtrial export DIR --out rows.parquet has every question and response whole." : "";
  for (const id of ["who", "order", "search"]) byId(id).value = chosen[id];
  byId("who").parentNode.hidden = task.models < 2 || !task.isRightOrWrong;
  const categories = task.categories.map((name, at) => [at, name || "(none)"]);
  fillSelect(byId("category"), [[-1, "all"], ...categories], task.categories.indexOf(chosen.category));
  byId("category").parentNode.hidden = task.categories.length < 2;
  byId("each").replaceChildren(...task.names.flatMap((name, model) => {
    const options = faringsOf(task, model);
    const select = fillSelect(element("select", ""), [["", "either"], ...options], chosen.each[name] ?? "");
    select.name = name;
    return options.length ? [element("label", "", name + " ", select)] : [];
  }));
}

// The questions that hold the words, and a sentence on what the search could not see.
async function searched(task, questions, pattern) {
  const [texts, responses] = await Promise.all([task.layers.texts.all(), task.layers.responses.all()]);
  let cut = 0, absent = 0;
  const found = questions.filter(({ at, id }) => {
    const all = [id, ...texts[at] ? textsOfQuestion(texts[at]) : [], ...responses[at]?.flat().flatMap(textsOfResponse) ?? []];
    cut += all.filter(isCut).length;
    absent += (!task.private && !texts[at]) || (task.hasResponses && !responses[at]);
    return all.some((text) => holds(text, pattern));
  });
  absent += task.count - task.questions.length;
  const skipped = [cut && `the middle of ${counted(cut, "long text")}`, absent && `text of ${counted(absent, "question")}`];
  const words = skipped.filter(Boolean).join(" and ");
  return [found, words && `The search skipped ${words}, which only lmtrial export has.`];
}

function filtered(task) {
  const wanted = Object.entries(chosen.each).map(([name, key]) => [task.names.indexOf(name), FARING[key][2]]);
  const means = (question) => Array.from({ length: task.models }, (_, model) => meanScore(question, model));
  const found = task.questions.filter((question) =>
    wanted.every(([model, test]) => !question.codes[model].includes("h") && test(meanScore(question, model), question.codes[model]))
    && (!chosen.who || whoIsRight(means(question)) === chosen.who)
    && (chosen.category === null || question.category === chosen.category));
  if (!chosen.order) return found;
  const rank = (scores) => scores.includes(null) ? Number.MAX_VALUE : ORDERS[chosen.order](scores);
  return found.map((question) => [rank(means(question)), question]).sort((a, b) => a[0] - b[0]).map((pair) => pair[1]);
}

// Opening blocks takes time, so a drawing gives way if a later one has begun.
async function draw({ withControls = false } = {}) {
  const own = ++drawings, index = chosen.task;
  byId("list").setAttribute("aria-busy", true);
  const task = await taskAt(index);
  if (index !== chosen.task) return;
  const dropped = fitTo(task);
  if (withControls) drawControls(task);
  const words = chosen.search.trim();
  const pattern = words ? new RegExp(words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu") : null;
  const [found, skipped] = pattern ? await searched(task, filtered(task), pattern) : [filtered(task), ""];
  chosen.page = Math.max(Math.min(chosen.page, Math.ceil(found.length / PAGE_SIZE) - 1), 0);
  const start = chosen.page * PAGE_SIZE, shown = found.slice(start, start + PAGE_SIZE);
  const cards = await Promise.all(shown.map((question) => card(task, question, pattern)));
  if (own !== drawings) return;
  const range = shown.length ? `${figure(start + 1)} to ${figure(start + shown.length)} of ${figure(found.length)}`
    : "No question matches";
  const hidden = (chosen.who || Object.keys(chosen.each).length) && task.questions.some(({ codes }) => codes.join("").includes("h"));
  byId("count").textContent = range + (task.private ? ". This task is private, so no text is shown." : "");
  byId("notice").replaceChildren(visible([
    dropped.length && `These filters do not apply to ${task.name}, and were cleared: ${dropped.join(", ")}.`,
    hidden && "These filters leave out what awaits a label.",
    skipped,
  ].filter(Boolean).join(" ")));
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_SIZE >= found.length;
  byId("list").replaceChildren(...cards);
  byId("list").setAttribute("aria-busy", false);
  scrollToHits(byId("list"));
  remember();
}

// The pager stays in view down the list, so a new page must be brought back to its top.
async function leaf(step) {
  chosen.page += step;
  byId("previous").disabled = byId("next").disabled = true;
  await draw();
  if (byId("filters").getBoundingClientRect().bottom < 0) byId("filters").scrollIntoView();
}

async function onInput({ target }) {
  byId("list").setAttribute("aria-busy", true);
  chosen.page = 0;
  clearTimeout(typing);
  if (target.id === "task") chosen.task = target.selectedIndex;
  else if (target.id === "category") chosen.category = (await taskAt(chosen.task)).categories[target.value] ?? null;
  else if (target.id) chosen[target.id] = target.value;
  else if (target.value) chosen.each[target.name] = target.value;
  else delete chosen.each[target.name];
  if (target.id === "search") typing = setTimeout(draw, 150);
  else draw({ withControls: target.id === "task" });
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", onInput);
byId("previous").addEventListener("click", () => leaf(-1));
byId("next").addEventListener("click", () => leaf(1));
addEventListener("hashchange", remember);
if (chosen.task >= byId("task").length) chosen.task = 0;
draw({ withControls: true });
