// Finds operators by the names that people paste: `aten.softmax.int`, `F.gelu`, `nn.LayerNorm`.

/** Names are compared as the service compares them. */
const fold = (name) => name.trim().toLowerCase().replaceAll("_", "-");
const removeSeparators = (name) => name.replace(/[-.]/g, "");

/** `*` in `pattern` stands for any text. */
function containsPattern(name, pattern) {
  let start = 0;
  return pattern.split("*").every((part) => {
    const index = name.indexOf(part, start);
    start = index + part.length;
    return index >= 0;
  });
}

/** What `word` may stand for, the most literal first. */
function listCandidates(word, { prefixes, namesakes }) {
  const bare = prefixes.reduce((rest, prefix) => (rest.startsWith(prefix) ? rest.slice(prefix.length) : rest), word);
  const name = /aten(\.|::)/.test(word) ? bare.split(".")[0] : bare; // without the overload
  if (namesakes.some((namesake) => word.endsWith(namesake))) return [word];
  const unqualified = name.split(".").findLast(Boolean) ?? name;
  // The last is a module's function: `BatchNorm2d` calls batch_norm, `CrossEntropyLoss` cross_entropy.
  return [bare, name, unqualified, unqualified.replace(/(\dd|loss)$/, "")].filter(Boolean);
}

/** The operator that `word` names exactly, if any, and all that it is part of. */
function findOperators(word, data) {
  const candidates = listCandidates(word, data);
  const select = (test) => data.operators.filter((op) => op.spellings.some((name) => test(fold(name))));
  const findFirst = (lists) => lists.find((operators) => operators.length) ?? [];
  const [named] = findFirst(
    candidates.flatMap((text) => [
      data.operators.filter((op) => fold(op.name) === text),
      select((name) => name === text),
      select((name) => removeSeparators(name) === removeSeparators(text)),
    ]),
  );
  const partial = findFirst(candidates.map((text) => select((name) => containsPattern(name, text))));
  return { named, matches: [named, ...partial, ...data.operators.filter((op) => op.family === word)] };
}

/** An operator matches if any word of `text` finds it. */
export function createSearch(text, data) {
  const words = fold(text).split(/[\s,()]+/).filter(Boolean);
  const results = words.map((word) => findOperators(word, data));
  const matches = new Set(results.flatMap((result) => result.matches));
  return {
    matches: (op) => !words.length || matches.has(op),
    names: (op) => results.length === 1 && results[0].named === op,
  };
}
