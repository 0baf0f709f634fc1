// The TypeScript original on a list of [url, media type], with its check of RDF content on.
import { readFileSync } from "node:fs";
import { Distribution } from "@lde/dataset";
import { NetworkError, probeMany } from "@lde/distribution-probe";

const [list, concurrency] = process.argv.slice(2);
const distributions = JSON.parse(readFileSync(list, "utf8")).map(([url, type]) => new Distribution(new URL(url), type));
const results = await probeMany(distributions, { validateRdfContent: true, concurrency: Number(concurrency) });
console.log(results.filter((result) => !(result instanceof NetworkError) && result.isSuccess()).length);
