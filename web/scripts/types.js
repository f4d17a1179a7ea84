// Writes the client's types from the server's OpenAPI schema. `python` must import labelwright.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";

const program = "from labelwright.review.app import schema; print(schema())";
const schema = execFileSync("python", ["-c", program], { encoding: "utf8", maxBuffer: 2 ** 26 });
const types = await openapiTS(JSON.parse(schema), { defaultNonNullable: false });
writeFileSync(new URL("../src/api/schema.d.ts", import.meta.url), astToString(types));
