package example;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import io.github.idraft.mybatis.IdraftSequence;

@TableName("orders")
@IdraftSequence("orders")
public class Order {
  @TableId(type = IdType.ASSIGN_ID)
  private Long id;

  private String product;

  public Order(String product) {
    this.product = product;
  }

  public Long getId() {
    return id;
  }
}
