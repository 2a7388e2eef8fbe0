package example;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import io.github.idraft.mybatis.IdraftSequence;

@IdraftSequence("parcels")
public class Parcel {
  @TableId(type = IdType.ASSIGN_UUID)
  private String code;

  private Long orderId;

  public Parcel(Long orderId) {
    this.orderId = orderId;
  }

  @Override
  public String toString() {
    return code + " holds order " + orderId;
  }
}
