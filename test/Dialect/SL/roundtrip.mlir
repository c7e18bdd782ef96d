// RUN: sl-opt %s | sl-opt | FileCheck %s
// RUN: sl-opt %s --mlir-print-op-generic | sl-opt | FileCheck %s

// CHECK-DAG: #nvfp4 = #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>
// CHECK-DAG: #q4_0 = #sl.format<ui4, zero = 8, scales = [f16 per [1, 32]]>
!x = !sl.scaled<2x?x96, #sl.format<nvfp4>, scales = #sl.layout<row_major>>
!w = !sl.scaled<130x96, #sl.format<q4_0>, scales = #sl.layout<swizzled_128x4>>
!packed = !sl.scaled<130x96, #sl.format<q4_0>, panels>

// CHECK-LABEL: @layout_names_are_aliases
// CHECK-SAME: alias = #sl.layout<swizzled_128x4>, digits = #sl.layout<swizzled_128x4>
// CHECK-SAME: other = #sl.layout<"r/8, c, r%8">
// CHECK-SAME: rounded = #sl.format<si8, scales = [bf16 per [1, *]], round = bf16>
func.func private @layout_names_are_aliases() attributes {
  alias = #sl.layout<scale_vec_1x>,
  digits = #sl.layout<"r/128, c/4, r%32, r/32%4, c%4">,
  other = #sl.layout<"r/8,c,r/2%4,r%2">,
  rounded = #sl.format<si8, scales = [bf16 per [1, *]], round = bf16>
}

// CHECK-LABEL: @every_op
// CHECK: sl.at_load -> !sl.scaled<130x96, #q4_0, panels>
// CHECK:   sl.assemble %arg2, %arg3 : tensor<130x96xi4>, tensor<256x4xf16>
// CHECK:   sl.relayout
// CHECK: sl.quantize %arg0 global %arg1 rule = nearest
// CHECK: sl.dot %{{.+}}, %{{.+}} acc f32 : !sl.scaled<2x?x96, #nvfp4, scales = #sl.layout<row_major>>,
// CHECK-SAME: -> tensor<2x?x130xbf16> epilogue (%arg4 : tensor<1x1x130xf32>)
// CHECK: sl.disassemble
// CHECK: sl.dequantize
func.func @every_op(%h: tensor<2x?x96xf32>, %g: tensor<f32>,
                    %codes: tensor<130x96xi4> {sl.weight, sl.unsigned},
                    %scales: tensor<256x4xf16> {sl.weight},
                    %bias: tensor<1x1x130xf32>) attributes {sl.max_m = 512} {
  %packed = sl.at_load -> !packed {
    %w = sl.assemble %codes, %scales : tensor<130x96xi4>, tensor<256x4xf16> -> !w
    %0 = sl.relayout %w : !w -> !packed
    sl.yield %0 : !packed
  }
  %x = sl.quantize %h global %g rule = nearest : tensor<2x?x96xf32>, tensor<f32> -> !x
  %y = sl.dot %x, %packed acc f32 : !x, !packed -> tensor<2x?x130xbf16>
    epilogue (%bias : tensor<1x1x130xf32>) {
    ^bb0(%sum: f32, %b: f32):
      %0 = arith.addf %sum, %b : f32
      %1 = arith.truncf %0 : f32 to bf16
      sl.yield %1 : bf16
    }
  %parts:3 = sl.disassemble %x : !x
      -> tensor<2x?x96xf4E2M1FN>, tensor<2x?x6xf8E4M3FN>, tensor<f32>
  %values = sl.dequantize %x : !x -> tensor<2x?x96xf16>
  return
}
