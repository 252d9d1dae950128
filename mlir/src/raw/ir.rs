//! Effects, constants, locations, remarks and cloning.

use std::ffi::{c_int, c_void};

use melior::{
    Context,
    ir::{
        Attribute, AttributeLike, BlockLike, Identifier, Location, Operation, OperationRef, Type,
        TypeLike, Value, ValueLike, attribute::ArrayAttribute, operation::OperationLike,
    },
};
use mlir_sys as sys;
use nestfuse_program::{Effects, Layout};

use super::{
    Sink, bytes_of, capture, capture_bytes, shim, string_ref,
    text::{escape, unescape},
};

/// Calls `body` with the operation's context. melior's own accessor lends a temporary.
pub fn with_context<'c, T>(
    operation: OperationRef<'c, '_>,
    body: impl FnOnce(&'c Context) -> T,
) -> T {
    let context = operation.context();
    // SAFETY: `context` lives until `body` has returned, and what `body` builds keeps only MLIR's handle.
    body(unsafe { context.to_ref() })
}

pub fn identifier(identifier: Identifier) -> String {
    // SAFETY: its context keeps the bytes.
    escape(unsafe { bytes_of(sys::mlirIdentifierStr(identifier.to_raw())) })
}

/// What a string attribute holds, or the name in a flat symbol reference.
pub fn string(attribute: Attribute) -> Option<String> {
    let raw = attribute.to_raw();
    // SAFETY: each getter follows a test of the attribute's kind, and its context keeps the bytes.
    unsafe {
        if sys::mlirAttributeIsAString(raw) {
            Some(escape(bytes_of(sys::mlirStringAttrGetValue(raw))))
        } else if sys::mlirAttributeIsAFlatSymbolRef(raw) {
            Some(escape(bytes_of(sys::mlirFlatSymbolRefAttrGetValue(raw))))
        } else {
            None
        }
    }
}

/// A reference to the symbol that was read as `name`.
pub fn symbol_reference<'c>(context: &'c Context, name: &str) -> Attribute<'c> {
    let bytes = unescape(name);
    // SAFETY: the context is live, and copies the bytes.
    unsafe {
        Attribute::from_raw(sys::mlirFlatSymbolRefAttrGet(context.to_raw(), string_ref(&bytes)))
    }
}

fn printed(print: impl FnOnce(Sink, *mut c_void)) -> String {
    escape(&capture_bytes(print).1)
}

/// An attribute as MLIR prints it. melior's own printing panics unless that is UTF-8.
pub fn spelled(attribute: Attribute) -> String {
    // SAFETY: the attribute is live, and the sink is used only during the call.
    printed(|sink, output| unsafe {
        sys::mlirAttributePrint(attribute.to_raw(), Some(sink), output)
    })
}

/// As [`spelled`].
pub fn spelled_type(of_type: Type) -> String {
    // SAFETY: the type is live, and the sink is used only during the call.
    printed(|sink, output| unsafe { sys::mlirTypePrint(of_type.to_raw(), Some(sink), output) })
}

/// Each name in each symbol reference of the operation's attributes, but for the attribute `except`.
pub fn symbol_uses(operation: OperationRef, except: &str) -> Vec<String> {
    unsafe extern "C" fn note(name: sys::MlirStringRef, names: *mut c_void) {
        // SAFETY: `names` is the local below, and MLIR lends `name` for the call.
        unsafe { (*names.cast::<Vec<String>>()).push(escape(bytes_of(name))) }
    }
    let mut names = Vec::<String>::new();
    // SAFETY: the operation is live, and the string and the callback are used only during the call.
    unsafe {
        shim::nestfuseSymbolUses(
            operation.to_raw(),
            string_ref(except),
            note,
            (&raw mut names).cast(),
        )
    };
    names
}

/// Gives `operation` each discardable attribute of `source`.
pub fn copy_discardable_attributes(source: OperationRef, operation: &mut Operation) {
    // SAFETY: both are live, the positions are within the count, and the context keeps the names.
    unsafe {
        for at in 0..sys::mlirOperationGetNumDiscardableAttributes(source.to_raw()) {
            let named = sys::mlirOperationGetDiscardableAttribute(source.to_raw(), at);
            let name = sys::mlirIdentifierStr(named.name);
            sys::mlirOperationSetDiscardableAttributeByName(
                operation.to_raw(),
                name,
                named.attribute,
            );
        }
    }
}

/// Whether anyone has asked for remarks.
pub fn wants_remarks(operation: OperationRef) -> bool {
    // SAFETY: the operation is live.
    unsafe { shim::nestfuseWantsRemarks(operation.to_raw()) }
}

pub fn effects(operation: OperationRef) -> Effects {
    unsafe extern "C" fn note(effects: *mut c_void, kind: c_int, operand: usize) {
        // SAFETY: it is the local below.
        let effects = unsafe { &mut *effects.cast::<Effects>() };
        match kind {
            0 => effects.reads.push(operand),
            1 => effects.writes.push(operand),
            2 => effects.allocates = true,
            _ => effects.unknown = true,
        }
    }
    let mut effects = Effects::default();
    // SAFETY: the operation is live, and the callback is used only during the call.
    unsafe { shim::nestfuseEffects(operation.to_raw(), note, (&raw mut effects).cast()) };
    effects
}

/// The sign-extended bits of a number, or of each cell of a dense constant (one, for a splat).
pub fn numbers(attribute: Attribute) -> Option<Vec<i64>> {
    unsafe extern "C" fn note(numbers: *mut c_void, number: i64) {
        // SAFETY: it is the local below.
        unsafe { (*numbers.cast::<Vec<i64>>()).push(number) }
    }
    let mut numbers = Vec::<i64>::new();
    // SAFETY: the attribute is live, and the callback is used only during the call.
    unsafe { shim::nestfuseNumbers(attribute.to_raw(), note, (&raw mut numbers).cast()) }
        .then_some(numbers)
}

pub fn is_storable(of_type: Type) -> bool {
    // SAFETY: the type is live.
    unsafe { shim::nestfuseIsStorable(of_type.to_raw()) }
}

pub struct MemRefParts<'c> {
    pub shape: Vec<Option<i64>>,
    pub element: Type<'c>,
    pub layout: Layout,
    pub space: Option<Attribute<'c>>,
}

/// The parts of a ranked memref type.
pub fn memref_parts(of_type: Type) -> Option<MemRefParts> {
    let (raw, known) = (of_type.to_raw(), |number: i64| (number != i64::MIN).then_some(number));
    // SAFETY: the type is checked to be a ranked memref, and `strides` has one slot for each dimension.
    unsafe {
        if !sys::mlirTypeIsAMemRef(raw) {
            return None;
        }
        let rank = sys::mlirShapedTypeGetRank(raw) as isize;
        let (mut strides, mut offset) = (vec![0; rank as usize], 0);
        let layout = if sys::mlirAffineMapIsIdentity(sys::mlirMemRefTypeGetAffineMap(raw)) {
            Layout::RowMajor
        } else if sys::mlirMemRefTypeGetStridesAndOffset(raw, strides.as_mut_ptr(), &raw mut offset)
            .value
            != 0
        {
            Layout::Strided {
                offset: known(offset),
                strides: strides.into_iter().map(known).collect(),
            }
        } else {
            Layout::Other(spelled(Attribute::from_raw(sys::mlirMemRefTypeGetLayout(raw))))
        };
        Some(MemRefParts {
            shape: (0..rank).map(|at| known(sys::mlirShapedTypeGetDimSize(raw, at))).collect(),
            element: Type::from_raw(sys::mlirShapedTypeGetElementType(raw)),
            layout,
            space: Attribute::from_option_raw(sys::mlirMemRefTypeGetMemorySpace(raw)),
        })
    }
}

/// `file:line:column`, where the location has them.
pub fn position(location: Location) -> String {
    // SAFETY: the location is live, and the sink is used only during the call.
    capture(|sink, output| unsafe { shim::nestfusePrintPosition(location.to_raw(), sink, output) })
        .1
}

/// The distinct `locations` as one, with no metadata.
pub fn fused_location<'c>(context: &'c Context, locations: &[Location<'c>]) -> Location<'c> {
    let raw: Vec<_> = locations.iter().map(|location| location.to_raw()).collect();
    // SAFETY: the locations are live, and null metadata is allowed.
    unsafe {
        let none = sys::mlirAttributeGetNull();
        Location::from_raw(sys::mlirLocationFusedGet(
            context.to_raw(),
            raw.len() as isize,
            raw.as_ptr(),
            none,
        ))
    }
}

/// An attribute of one argument of a `func.func`.
pub fn argument_attribute<'c>(
    function: OperationRef<'c, '_>,
    position: usize,
    name: &str,
) -> Option<Attribute<'c>> {
    let all = ArrayAttribute::try_from(function.attribute("arg_attrs").ok()?).ok()?;
    // SAFETY: a verified function has a dictionary for each argument.
    unsafe {
        Attribute::from_option_raw(sys::mlirDictionaryAttrGetElementByName(
            all.element(position).ok()?.to_raw(),
            string_ref(name),
        ))
    }
}

pub fn set_attribute(operation: OperationRef, name: &str, attribute: Attribute) {
    // SAFETY: both are live, and the name is copied.
    unsafe {
        sys::mlirOperationSetDiscardableAttributeByName(
            operation.to_raw(),
            string_ref(name),
            attribute.to_raw(),
        )
    }
}

pub fn remove_attribute(operation: OperationRef, name: &str) {
    // SAFETY: the operation is live, and the name is used only during the call.
    unsafe {
        sys::mlirOperationRemoveDiscardableAttributeByName(operation.to_raw(), string_ref(name));
    }
}

pub fn set_argument_attribute(
    function: OperationRef,
    position: usize,
    name: &str,
    attribute: Attribute,
) {
    // SAFETY: it is a live `func.func` with such an argument.
    unsafe {
        sys::mlirFuncSetArgAttr(
            function.to_raw(),
            position as isize,
            string_ref(name),
            attribute.to_raw(),
        )
    }
}

pub fn set_type(value: Value, of_type: Type) {
    // SAFETY: both are live, and the function is verified before it is used.
    unsafe { sys::mlirValueSetType(value.to_raw(), of_type.to_raw()) }
}

pub fn argument_location<'c>(argument: Value<'c, '_>) -> Location<'c> {
    // SAFETY: the value is live.
    unsafe { Location::from_raw(sys::mlirValueGetLocation(argument.to_raw())) }
}

#[derive(Clone, Copy)]
pub enum Severity {
    Passed,
    Missed,
    Analysis,
    Warning,
    Error,
}

/// Reports a warning or an error.
pub fn diagnose(location: Location, severity: Severity, message: &str) {
    remark(location, severity, "", "", message);
}

pub fn remark(location: Location, severity: Severity, name: &str, function: &str, message: &str) {
    let [name, function, message] = [name, function, message].map(string_ref);
    // SAFETY: the location is live, and the strings outlive the call.
    unsafe { shim::nestfuseRemark(location.to_raw(), severity as c_int, name, function, message) }
}

/// Detaches a handle from the borrow that it came through. IR objects do not move, and both the
/// reader and the writer drop their handles before the function that holds them is replaced.
pub fn pin_value<'c>(value: Value<'c, '_>) -> Value<'c, 'c> {
    // SAFETY: see above.
    unsafe { Value::from_raw(value.to_raw()) }
}

/// As [`pin_value`].
pub fn pin_operation<'c>(operation: OperationRef<'c, '_>) -> OperationRef<'c, 'c> {
    // SAFETY: see `pin_value`.
    unsafe { OperationRef::from_raw(operation.to_raw()) }
}

/// Gives each of two functions the body of the other.
pub fn exchange_bodies(function: OperationRef, other: &Operation) {
    // SAFETY: both are live and have one region, and the spare region is empty again when it is destroyed.
    unsafe {
        let [one, other] =
            [function.to_raw(), other.to_raw()].map(|raw| sys::mlirOperationGetRegion(raw, 0));
        let spare = sys::mlirRegionCreate();
        for (to, from) in [(spare, one), (one, other), (other, spare)] {
            sys::mlirRegionTakeBody(to, from);
        }
        sys::mlirRegionDestroy(spare);
    }
}

/// Removes a function from its module. No handle to it may be used again.
pub fn erase(function: OperationRef) {
    // SAFETY: it is live, and a function has no results that could be in use.
    unsafe { sys::mlirOperationDestroy(function.to_raw()) }
}

/// MLIR's `IRMapping`: from the values and blocks of a function to those of its new body.
pub struct Mapping(*mut c_void);

impl Mapping {
    pub fn new() -> Self {
        // SAFETY: it only allocates.
        Self(unsafe { shim::nestfuseMappingNew() })
    }

    pub fn map(&mut self, from: Value, to: Value) {
        // SAFETY: the mapping and both values are live.
        unsafe { shim::nestfuseMapValue(self.0, from.to_raw(), to.to_raw()) }
    }

    pub fn map_block<'c: 'a, 'a>(
        &mut self,
        from: &impl BlockLike<'c, 'a>,
        to: &impl BlockLike<'c, 'a>,
    ) {
        // SAFETY: the mapping and both blocks are live.
        unsafe { shim::nestfuseMapBlock(self.0, from.to_raw(), to.to_raw()) }
    }

    pub fn lookup<'c>(&self, value: Value<'c, 'c>) -> Value<'c, 'c> {
        // SAFETY: the mapping and the value are live, and so is what it maps to.
        unsafe { Value::from_raw(shim::nestfuseLookup(self.0, value.to_raw())) }
    }

    /// A copy with mapped operands and successors. Without `regions`, its regions are empty.
    pub fn clone_operation<'c>(
        &mut self,
        operation: OperationRef<'c, '_>,
        regions: bool,
    ) -> Operation<'c> {
        // SAFETY: the operation is live, and its clone has no other owner.
        unsafe { Operation::from_raw(shim::nestfuseClone(self.0, operation.to_raw(), regions)) }
    }

    /// Maps the operands that are left in `draft`, and says why if it then does not verify.
    pub fn finish(self, draft: &Operation) -> Result<(), String> {
        // SAFETY: it is a live function, and the sink is used only during the call.
        let (done, why) = capture(|sink, output| unsafe {
            shim::nestfuseFinish(self.0, draft.to_raw(), sink, output)
        });
        if done { Ok(()) } else { Err(why) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is the only owner.
        unsafe { shim::nestfuseMappingFree(self.0) }
    }
}
