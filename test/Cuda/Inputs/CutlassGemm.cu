//===- CutlassGemm.cu - CUTLASS's NVFP4 GEMM, through the driver ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With a CLUSTER of 2 on Sm100, CUTLASS picks MMAs of two blocks. The inputs
// are A, its scales, B and its scales.
//
//===----------------------------------------------------------------------===//

#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using Chip = cutlass::arch::CHIP;
using Operand = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
using Tile = cute::Shape<cute::Int<128 * CLUSTER>, cute::Int<128 * CLUSTER>,
                         cute::Int<TILE_K>>;
using Cluster = cute::Shape<cute::Int<CLUSTER>, cute::_1, cute::_1>;
using Unit = cutlass::arch::OpClassBlockScaledTensorOp;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Chip, Unit, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 4, float, RowMajor, 4,
    cutlass::epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Chip, Unit, Operand, RowMajor, 32, Operand, ColumnMajor, 32, float, Tile,
    Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(
        Epilogue::SharedStorage)>,
    cutlass::gemm::collective::KernelScheduleAuto>::CollectiveOp;
using Kernel =
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                         Mainloop, Epilogue>;

#include "CutlassLaunch.h"

static void setOperands(Kernel::Arguments &arguments, char **inputs) {
  using Codes = Operand::DataType;
  using Scales = Operand::ScaleFactorType;
  using Layouts = Mainloop::Sm1xxBlkScaledConfig;
  const int k = cute::get<2>(arguments.problem_shape);
  arguments.mainloop = {
      upload<Codes>(read(inputs[0])),
      {k, cute::_1(), 0},
      upload<Codes>(read(inputs[2])),
      {k, cute::_1(), 0},
      upload<Scales>(read(inputs[1])),
      Layouts::tile_atom_to_shape_SFA(arguments.problem_shape),
      upload<Scales>(read(inputs[3])),
      Layouts::tile_atom_to_shape_SFB(arguments.problem_shape)};
}
