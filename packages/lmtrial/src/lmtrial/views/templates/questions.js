"use strict";
const PAGE_SIZE = 20;
const byId = (id) => document.getElementById(id);
const unpacked = new Map();
let task, matches = [], page = 0;

// Text enters the page only here. Control and direction characters show as escapes, and so cannot reorder it.
function element(tag, className, text = "") {
  const made = document.createElement(tag);
  made.className = className;
  made.textContent = text.replace(/\r\n/g, "\n").replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0"));
  return made;
}

function option(text, value) {
  return Object.assign(element("option", "", text), { value });
}

async function inflate(block) {
  const binary = atob(block), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function unpack(index) {
  const { blocks, ...about } = JSON.parse(document.querySelectorAll("script.task")[index].textContent);
  const [results, texts, responses] = await Promise.all([blocks.results, blocks.texts, blocks.responses].map(
    async (layer) => (await Promise.all(layer.map(inflate))).flat()));
  const questions = results.map(([id, category, right, answers], at) => {
    const [text, options, key] = texts[at] ?? [];
    const said = responses[at]?.map((each) => [each].flat());
    return { id, category: category ?? "", right, answers, text, options, key,
      responses: said?.map((pair) => pair[0]), thinking: said?.map((pair) => pair[1]) };
  });
  return { ...about, questions };
}

async function chooseTask() {
  const index = byId("task").selectedIndex;
  if (!unpacked.has(index)) unpacked.set(index, unpack(index));
  const found = await unpacked.get(index);
  if (index !== byId("task").selectedIndex) return;
  task = found;
  task.categories = [...new Set(task.questions.map((question) => question.category))].sort();
  byId("category").replaceChildren(option("all", ""));
  task.categories.forEach((name, at) => byId("category").append(option(name || "(none)", at)));
  byId("category").parentNode.hidden = task.categories.length < 2;
  byId("who").value = "";
  byId("who").parentNode.hidden = task.models < 2;
  byId("each").replaceChildren(...task.names.map((name) => {
    const label = element("label", "", name + " "), select = element("select", "");
    select.append(option("either", ""), option("right", "1"), option("wrong", "0"));
    label.append(select);
    return label;
  }));
  filter();
}

function whoIsRight(question) {
  const marks = question.right.slice(0, task.models);
  return !marks.includes("0") ? "all" : marks.includes("1") ? "some" : "none";
}

function filter() {
  const wanted = [...byId("each").querySelectorAll("select")].map((select) => select.value);
  const who = byId("who").value, category = task.categories[byId("category").value];
  const words = byId("search").value.trim().toLowerCase();
  const holds = (text) => text?.toLowerCase().includes(words);
  matches = task.questions.filter((question) =>
    wanted.every((mark, at) => !mark || question.right[at] === mark)
    && (!who || whoIsRight(question) === who)
    && (category === undefined || question.category === category)
    && (!words || [question.id, question.text, ...question.options ?? [], ...question.responses ?? []].some(holds)));
  turnTo(0);
}

function turnTo(number) {
  page = number;
  const start = page * PAGE_SIZE, shown = matches.slice(start, start + PAGE_SIZE);
  const figure = (count) => count.toLocaleString("en");
  const range = shown.length ? `${figure(start + 1)} to ${figure(start + shown.length)} of ${figure(matches.length)}`
    : "No question matches";
  byId("count").textContent = range + (task.private ? ". This task is private, so no text is shown." : "");
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= matches.length;
  byId("list").replaceChildren(...shown.map(card));
}

// The pager stays in view down the list, so a new page must be brought back to its top.
function leaf(step) {
  turnTo(page + step);
  if (byId("filters").getBoundingClientRect().bottom < 0) byId("filters").scrollIntoView();
}

const letter = (index) => index < 26 ? String.fromCharCode(65 + index) : String(index + 1);

function listsOptions(question) {
  const lines = question.text.split("\n").map((line) => line.trim());
  return question.options.every((text, at) =>
    lines.some((line) => line.slice(0, 2).includes(letter(at)) && line.endsWith(text.trim())));
}

function card(question) {
  const made = element("article", question.responses ? "question responses" : "question");
  const asked = element("div", ""), heading = element("p", "aside");
  heading.append(element("bdi", "", question.id));
  if (question.category) heading.append(" · ", element("bdi", "", question.category));
  asked.append(heading);
  if (question.text !== undefined) {
    asked.append(element("p", "text", question.text.trim()));
    const listed = listsOptions(question);
    question.options.forEach((text, at) => {
      if (listed && at !== question.key) return;
      const line = element("p", at === question.key ? "option keyed" : "option");
      line.append(element("span", "", letter(at)), element("bdi", "text", text));
      if (at === question.key) line.append(element("small", "", "right answer"));
      asked.append(line);
    });
    if (!task.choice && question.key) asked.append(element("p", "text keyed", "Right answer: " + question.key.trim()));
  } else if (!task.private) {
    asked.append(element("p", "aside", "Its text is left to lmtrial export."));
  }
  const answers = element("div", "answers");
  if (!question.responses && question.text !== undefined && task.generated) {
    asked.append(element("p", "aside", "Its responses are left to lmtrial export."));
  }
  answers.append(...task.names.map((name, at) => answer(question, name, at)));
  made.append(asked, answers);
  return made;
}

function response(question, at) {
  if (question.responses?.[at] === undefined) return [];
  const shown = [element("pre", "text", question.responses[at].trim() || "(empty)")];
  if (!question.thinking[at]) return shown;
  const thinking = element("details", "");
  thinking.append(element("summary", "", "Thinking"), element("pre", "text", question.thinking[at].trim()));
  return [thinking, ...shown];
}

function answer(question, name, at) {
  const right = question.right[at] === "1", given = question.answers[at];
  if (typeof given === "string" && /\d/.test(given)) return scored(question, `${name}: ${given}`, at);
  if (given === "hidden") return scored(question, `${name}: awaits its label`, at);
  let said = right ? "right" : "wrong";
  if (given === null) said = "a tie";
  else if (given !== undefined) said = typeof given === "number" ? letter(given) : given.replace("_", " ");
  const made = element("div", "answer");
  made.append(element("span", right ? "good" : "bad", `${right ? "✓" : "✗"} ${name}: ${said}`));
  made.append(...response(question, at));
  return made;
}

function scored(question, words, at) {
  const made = element("div", "answer");
  made.append(element("span", "", words));
  made.append(...response(question, at));
  return made;
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", (event) => event.target.id === "task" ? chooseTask() : task && filter());
byId("previous").addEventListener("click", () => leaf(-1));
byId("next").addEventListener("click", () => leaf(1));
chooseTask();
