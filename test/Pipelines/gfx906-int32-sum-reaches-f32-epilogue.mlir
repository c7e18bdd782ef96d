// An int8 GEMM with a scale for each row and each column. The sum is an int32, and the result is a
// float. A GEMM whose epilogue takes the result's type narrows the sum before it is scaled, or reads
// its bits as a float. Here the epilogue takes the int32, and no other launch touches the sums.

// RUN: sl-compile %s --target=gfx906 --weight-args=1,3 --emit=kernel-ir -o - \
// RUN:   | FileCheck %s --implicit-check-not=kernel.launch

// K is long and the tiles are few, so K is split. The parts stay integers until they are added.
// CHECK:      %[[PARTS:.*]] = kernel.launch @dl_dot4(%[[X:[#0-9]+]], %[[W:[#0-9]+]]) config {acc = i32, splits = 4
// CHECK-SAME:     -> tensor<4x128x256xi32>
// CHECK:      kernel.launch @finish_split_dot(%[[X]], %[[W]], %[[PARTS]], %{{.*}}, %{{.*}}) epilogue @[[EPILOGUE:.*]] config
// CHECK-SAME:     -> tensor<128x256xf32>
// CHECK:      func.func private @[[EPILOGUE]](%[[SUM:.*]]: i32, %[[ROW:.*]]: f32, %[[COLUMN:.*]]: f32) -> f32
// CHECK-NEXT:   %[[FLOAT:.*]] = arith.sitofp %[[SUM]] : i32 to f32
// CHECK-NEXT:   %[[SCALED:.*]] = arith.mulf %[[FLOAT]], %[[ROW]]
// CHECK-NEXT:   %[[RESULT:.*]] = arith.mulf %[[SCALED]], %[[COLUMN]]
// CHECK-NEXT:   return %[[RESULT]]

// RUN: sl-compile %s --target=gfx906 --weight-args=1,3 --emit=asm -o - | FileCheck %s --check-prefix=ASM
// ASM: v_dot4_i32_i8
// ASM: v_cvt_f32_i32

!y = tensor<128x256xf32>

func.func @main(%x: tensor<128x2048xi8>, %w: tensor<256x2048xi8>,
                %row_scales: tensor<128xf32>, %column_scales: tensor<256xf32>) -> !y {
  %sums = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1]
      : (tensor<128x2048xi8>, tensor<256x2048xi8>) -> tensor<128x256xi32>
  %0 = stablehlo.convert %sums : (tensor<128x256xi32>) -> !y
  %rows = stablehlo.broadcast_in_dim %row_scales, dims = [0] : (tensor<128xf32>) -> !y
  %columns = stablehlo.broadcast_in_dim %column_scales, dims = [1] : (tensor<256xf32>) -> !y
  %1 = stablehlo.multiply %0, %rows : !y
  %2 = stablehlo.multiply %1, %columns : !y
  return %2 : !y
}
