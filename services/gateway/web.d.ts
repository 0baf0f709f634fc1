// The types of the page's JavaScript. `make lint` derives those of the API from the gateway's OpenAPI document.

import type { components, paths } from "openapi";

type Schemas = components["schemas"];
type Json<Item> = Item extends { get: { responses: { 200: { content: { "application/json": infer Body } } } } }
  ? Body
  : never;

declare global {
  type Route = keyof paths;
  type Answer<R extends Route> = Json<paths[R]>;
  type Page<Item> = { items: Item[]; next?: string | null; total?: number | null };

  type Availability = Schemas["Availability"];
  type Badge = Schemas["Badge"];
  type Change = Schemas["Change"];
  type CheckLine = Schemas[`Check${"Started" | "Result" | "Waiting" | "Finished" | "Stopped"}`];
  type Column = Schemas["Column"];
  type DataUpdate = Schemas["DataUpdate"];
  type Dataset = Schemas["Dataset"];
  type DatasetHealth = Schemas["DatasetHealth"];
  type Evidence = Schemas["Evidence"];
  type Incident = Schemas["Incident"];
  type LastProbe = Schemas["LastProbe"];
  type Moment = Schemas["Moment"];
  type News = Schemas["News"];
  type Notice = Schemas["Notice"];
  type Reading = Schemas["Reading"];
  type Status = Schemas["Status"];
  type Summary = Schemas["Summary"];
  type Tally = Schemas["Tally"];
  type Timeline = Schemas["Timeline"];
  type TrendPoint = Schemas["TrendPoint"];
  type Verdict = Schemas["Verdict"];

  /** What an element can hold. It has no numbers, so that `count && …` cannot print a zero. */
  type Child = Node | string | false | null | undefined | Child[];
  type Attributes = Record<string, string | number | boolean | null | undefined | object>;
  /** The element of a selector such as "a.quiet". */
  type ElementOf<Selector> = Selector extends `${infer Tag}.${string}`
    ? ElementOf<Tag>
    : HTMLElementTagNameMap[Selector & keyof HTMLElementTagNameMap];

  /** A query string. A parameter without a value is left out. */
  type Query = Record<string, string | number | null | undefined>;
  type Filters = Record<string, string | null | undefined>;
  /** What a view is given. `signal` aborts when the reader leaves it, and `id` is the last part of its address. */
  type Visit = { signal: AbortSignal; id: string; parameters: Filters };
}
