//! The files that take a design into an HLS tool, or into the user's own program.

use nestfuse_target::TargetName;

use crate::{
    HlsDesign, Language, Testbench,
    cpp::{emit_cpp_with_header, emit_header},
    tool::{Settings, Sources, bambu, vitis},
};

pub struct Project<'a> {
    pub design: &'a HlsDesign,
    pub testbench: Option<&'a Testbench>,
    pub target: TargetName,
    pub settings: Settings,
}

impl Project<'_> {
    /// The name and the text of each. Every name starts with the function's, which is a C identifier.
    pub fn files(&self) -> Vec<(String, String)> {
        let Self { design, testbench, target, settings } = self;
        let name = design.source_name();
        let [code, header, bench] =
            [".cpp", ".h", "_tb.cpp"].map(|suffix| format!("{name}{suffix}"));
        let sources = Sources { design: &code, testbench: testbench.map(|_| bench.as_str()) };
        let script = match target {
            TargetName::Vitis => Some((
                format!("{name}_vitis.tcl"),
                vitis::project_script(design, sources, settings),
            )),
            TargetName::Bambu => {
                Some((format!("{name}_bambu.sh"), bambu::project_script(design, sources, settings)))
            }
            TargetName::Cpu => None,
        };
        let mut files = vec![
            (code, emit_cpp_with_header(design, *target, &header)),
            (header, emit_header(design)),
        ];
        files.extend(testbench.map(|testbench| (bench, testbench.source(design, Language::Cpp))));
        files.extend(script);
        files
    }
}
