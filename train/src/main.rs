fn main() {
    use nestfuse_policy::{moves::*, order::*, *};
    let sizes =
        OrderSizes { embedding: 16, layers: 1, heads: 4, feed_forward: 32, query: 16, pointer: 16 };
    let (_, all): (serde_json::Value, Parameters) =
        tensor_file::decode(1, &std::fs::read("/tmp/o/small").unwrap()).unwrap();
    let parameters = Parameters(
        all.0
            .into_iter()
            .filter_map(|(k, v)| k.starts_with("0/order").then(|| (k[2..].to_string(), v)))
            .collect(),
    );
    std::fs::write(
        "policy/weights/order.safetensors",
        Weights { order: Some(OrderNetwork { sizes, parameters }), moves: None }.encode().unwrap(),
    )
    .unwrap();
    let sizes = MoveSizes { first: 64, second: 32 };
    std::fs::write(
        "policy/weights/moves.safetensors",
        Weights {
            moves: Some(MoveNetwork { sizes, parameters: sizes.layout().initialise(1) }),
            order: None,
        }
        .encode()
        .unwrap(),
    )
    .unwrap();
}
