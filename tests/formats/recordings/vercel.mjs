// The run of record.py, on the Vercel AI SDK.
import { openai } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import * as ai from "ai";
import { z } from "zod";

const spanProcessors = [new SimpleSpanProcessor(new OTLPTraceExporter())];
const provider = new NodeTracerProvider({ spanProcessors });
provider.register();
if (ai.registerTelemetry) {
  // Since version 7, spans come from a package of their own.
  ai.registerTelemetry(new (await import("@ai-sdk/otel")).OpenTelemetry());
}

const inputSchema = z.object({ item: z.string() });
const down = () => {
  throw new Error("the price list is down");
};
const result = await ai[process.argv[2]]({
  model: openai.chat("small"),
  system: "You are a clerk. Look things up.",
  prompt: "How many lamps are left?",
  tools: {
    stock: { description: "Counts an item.", inputSchema, execute: () => "17 lamps are left" },
    price: { description: "Prices an item.", inputSchema, execute: down },
  },
  stopWhen: ai.stepCountIs(3),
  experimental_telemetry: { isEnabled: true, functionId: "clerk", metadata: { release: "b" } },
});
await result.text;
await new Promise((resolve) => setTimeout(resolve, 300));
await provider.shutdown();
