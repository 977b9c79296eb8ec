// Preact's h infers unknown for the type parameter of a generic component. These overloads infer it from the props.
import type { Attributes, VNode } from "preact";
import type { BoundedList } from "../web/components/BoundedList.js";
import type { Resource } from "../web/components/Resource.js";
import type { Table } from "../web/components/Table.js";

declare module "preact" {
  function h<Item>(type: typeof BoundedList, props: Attributes & Parameters<typeof BoundedList<Item>>[0]): VNode;
  function h<Data>(type: typeof Resource, props: Attributes & Parameters<typeof Resource<Data>>[0]): VNode;
  function h<Row>(type: typeof Table, props: Attributes & Parameters<typeof Table<Row>>[0]): VNode;
}
