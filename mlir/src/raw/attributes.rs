//! An operation's attributes, whatever they are, and its text.

use melior::ir::{
    Attribute, AttributeLike, OperationRef,
    attribute::{ArrayAttribute, DenseI64ArrayAttribute, DictionaryAttribute},
    operation::OperationLike,
};
use mlir_sys as sys;

use super::{bytes_of, capture_bytes, string_ref, text::escape};

fn named<'c>(named: sys::MlirNamedAttribute) -> (String, Attribute<'c>) {
    // SAFETY: MLIR gave both, and its context owns them.
    unsafe {
        let name = bytes_of(sys::mlirIdentifierStr(named.name));
        (escape(name), Attribute::from_raw(named.attribute))
    }
}

pub fn of_operation<'c>(operation: OperationRef<'c, '_>) -> Vec<(String, Attribute<'c>)> {
    let at = |position: usize| {
        // SAFETY: the operation is live, and has that many attributes.
        named(unsafe { sys::mlirOperationGetAttribute(operation.to_raw(), position as isize) })
    };
    (0..operation.attribute_count()).map(at).collect()
}

/// The entries of a dictionary; none for any other attribute.
pub fn entries(attribute: Attribute) -> Vec<(String, Attribute)> {
    let dictionary = attribute.is_dictionary().then(|| DictionaryAttribute::try_from(attribute));
    let count = dictionary.and_then(Result::ok).map_or(0, |dictionary| dictionary.len());
    let at = |position: usize| {
        // SAFETY: it is a dictionary with that many entries.
        named(unsafe { sys::mlirDictionaryAttrGetElement(attribute.to_raw(), position as isize) })
    };
    (0..count).map(at).collect()
}

/// The elements of an array; none for any other attribute.
pub fn elements(attribute: Attribute) -> Vec<Attribute> {
    // A failed conversion prints the attribute, and panics on a stray byte in it.
    let array = attribute.is_array().then(|| ArrayAttribute::try_from(attribute));
    let Some(Ok(array)) = array else { return Vec::new() };
    (0..array.len()).filter_map(|position| array.element(position).ok()).collect()
}

/// Takes the attribute `name`, if it has one, from an argument of a `func.func`.
pub fn remove_from_argument(function: OperationRef, position: usize, name: &str) {
    let Ok(all) = function.attribute("arg_attrs") else { return };
    let mut all: Vec<_> = elements(all).iter().map(|dictionary| dictionary.to_raw()).collect();
    // SAFETY: a verified function has a dictionary for each argument, and MLIR copies both lists.
    unsafe {
        let context = sys::mlirOperationGetContext(function.to_raw());
        let kept: Vec<_> = (0..sys::mlirDictionaryAttrGetNumElements(all[position]))
            .map(|at| sys::mlirDictionaryAttrGetElement(all[position], at))
            .filter(|entry| bytes_of(sys::mlirIdentifierStr(entry.name)) != name.as_bytes())
            .collect();
        all[position] = sys::mlirDictionaryAttrGet(context, kept.len() as isize, kept.as_ptr());
        let all = sys::mlirArrayAttrGet(context, all.len() as isize, all.as_ptr());
        sys::mlirOperationSetAttributeByName(function.to_raw(), string_ref("arg_attrs"), all);
    }
}

/// A list of sizes, strides or offsets, with `None` where one is an operand.
pub fn static_numbers(attribute: Attribute) -> Option<Vec<Option<i64>>> {
    let array = DenseI64ArrayAttribute::try_from(attribute).ok()?;
    let known = |position| array.element(position).ok().filter(|&number| number != i64::MIN);
    Some((0..array.len()).map(known).collect())
}

/// The dimension that each result of a permutation map is.
pub fn permutation(attribute: Attribute) -> Option<Vec<usize>> {
    // SAFETY: the attribute is checked to be a map, and each result to be a dimension.
    attribute.is_affine_map().then(|| unsafe {
        let map = sys::mlirAffineMapAttrGetValue(attribute.to_raw());
        let dimension = |position| {
            let result = sys::mlirAffineMapGetResult(map, position);
            sys::mlirAffineExprIsADim(result)
                .then(|| sys::mlirAffineDimExprGetPosition(result) as usize)
        };
        (0..sys::mlirAffineMapGetNumResults(map)).map(dimension).collect()
    })?
}

/// The operation in its generic form, which leaves nothing out but locations and resources.
pub fn generic_form(operation: OperationRef) -> String {
    // SAFETY: the operation is live, and the flags and the sink are used only during the call.
    let ((), bytes) = capture_bytes(|sink, output| unsafe {
        let flags = sys::mlirOpPrintingFlagsCreate();
        sys::mlirOpPrintingFlagsPrintGenericOpForm(flags);
        sys::mlirOpPrintingFlagsUseLocalScope(flags);
        sys::mlirOpPrintingFlagsEnableDebugInfo(flags, false, false);
        sys::mlirOperationPrintWithFlags(operation.to_raw(), flags, Some(sink), output);
        sys::mlirOpPrintingFlagsDestroy(flags);
    });
    escape(&bytes)
}
