// Takes the samples out of the manual's pages.
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { root } from "./support.js";

/** Each block of code on a page, with its language and with the prose between the block before and it. */
export function readSamples(page) {
  const blocks = readFileSync(join(root, page), "utf8").matchAll(/([^]*?)^```(\w+).*\n([^]*?)^```$/gm);
  return [...blocks].map(([, prose, language, text]) => ({ prose, language, text }));
}

/** The text of each sample in one language. */
export const samples = (page, language) =>
  readSamples(page).flatMap((it) => (it.language === language ? [it.text] : []));
