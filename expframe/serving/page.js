"use strict";

const form = document.querySelector("form");
const button = document.querySelector("button");
const result = document.querySelector("#result");
// An input may be called "dataset" or "addEventListener", which would hide that member of its form.
const url = document.querySelector("[data-url]").attributes["data-url"].value;

function element(name, className, ...content) {
  const made = Object.assign(document.createElement(name), {className, dir: "auto"});
  made.append(...content);
  return made;
}

function answerRow(answer, score) {
  const text = typeof answer === "string" ? answer : JSON.stringify(answer);
  const row = element("div", "row", element("span", "answer", text));
  if (score !== undefined) {
    const probability = Math.exp(score);
    const shown = probability < 0.001 ? `log-probability ${score.toFixed(1)}` : `${(100 * probability).toFixed(1)}%`;
    row.append(element("span", "score", shown));
  }
  return row;
}

async function predict() {
  const body = JSON.stringify({instances: [Object.fromEntries(new FormData(form))]});
  const {predictions, error} = await (await fetch(url, {method: "POST", body})).json();
  if (error) return [element("p", "error", error)];
  const {answer, score, n_best_answer: answers = [answer], n_best_score: scores = [score]} = predictions[0];
  return answers.map((listed, rank) => answerRow(listed, scores[rank]));
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  const rows = await predict().catch(() => [element("p", "error", "The server did not answer. Is it still running?")]);
  result.replaceChildren(...rows);
  button.disabled = false;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
});

document.querySelector("textarea").focus();
