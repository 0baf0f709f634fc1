// N3.js counting the triples of a gzipped download.
import { get } from "node:http";
import { createGunzip } from "node:zlib";
import { Parser } from "n3";

const [url, format] = process.argv.slice(2);
get(url, (response) => {
  let count = 0;
  new Parser({ format }).parse(response.pipe(createGunzip()), (error, quad) => {
    if (error) throw error;
    if (quad) count += 1;
    else console.log(count);
  });
});
